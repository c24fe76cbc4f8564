"""Which of a GPU's kernels may run.

Stability is a small difference between two trainings, so whatever rounds coarsely, or differently
from one call to the next, would be measured along with it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
import torch.utils.deterministic
from torch.nn.attention import SDPBackend, sdpa_kernel


@contextmanager
def repeatable(device: torch.device | str) -> Iterator[None]:
    """Restrict CUDA to deterministic kernels with full float32 precision.

    A backward pass chooses its own kernels, so it must run inside too. The caller's settings
    are restored afterwards.
    """
    if torch.device(device).type != "cuda":
        yield
        return
    settings = [
        # cuDNN rounds to TF32, and its recurrent layers have no second derivative.
        (torch.backends.cudnn, "enabled", False),
        (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
        (torch.utils.deterministic, "fill_uninitialized_memory", False),
    ]
    with ExitStack() as undo:
        for owner, name, value in settings:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        if not torch.are_deterministic_algorithms_enabled():
            # A user's module may need an operation with no such kernel. Torch then names it.
            torch.use_deterministic_algorithms(True, warn_only=True)
            undo.callback(torch.use_deterministic_algorithms, False)
        # The backward pass of fused attention adds its terms in no fixed order.
        undo.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield
