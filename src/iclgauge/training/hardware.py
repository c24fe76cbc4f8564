"""Where and in what precision training runs."""

import math
import os
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from iclgauge.errors import InputError

_CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    dtype: torch.dtype = torch.float32
    """Of the parameters and the optimiser's state."""
    bf16: bool = False
    """Run training's matrix products in bfloat16. Scoring always uses `dtype`."""
    memory: int = 2**30
    """Bytes for optimiser states: it sizes groups of replicas, and the screen's checkpoints."""

    def precision(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.bf16, cache_enabled=False)


CPU = Hardware()


def find_device(name: str) -> str:
    """Resolve "auto", and refuse a device that this machine lacks."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        return next(device for device, found in present.items() if found)
    if not present[name]:
        raise InputError(
            f"--device {name}: torch {torch.__version__} finds no such device here. "
            "Use --device cpu, or install a build of torch for it."
        )
    return name


def machine_memory() -> float:
    """Bytes of physical memory, or a container's share of it. Infinite if the system is silent."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):
        limits.append(int(_CONTAINER_MEMORY.read_text()))
    return min(limits)
