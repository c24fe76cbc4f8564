"""What a model's configuration says about the lengths it can take."""

from typing import Any

_UNSTATED_LENGTH = 2048
_LENGTHS = ("max_position_embeddings", "n_positions", "max_seq_len", "context_length", "n_ctx")
_WINDOWS = (
    "sliding_window",
    "sliding_window_size",
    "window_size",
    "attention_window_size",
    "attention_chunk_size",
    "keep_window_size",
    "index_topk",
)


def context_length(network: Any, tokenizer: Any) -> int:
    """Return the most tokens that the model was made to read."""
    config = network.config.get_text_config()
    stated = [getattr(config, name, None) for name in _LENGTHS]
    # A tokenizer without a limit states a huge one.
    stated.append(tokenizer.model_max_length if tokenizer.model_max_length < 10**8 else None)
    return next(filter(_is_length, stated), None) or _UNSTATED_LENGTH


def attention_reach(network: Any) -> int | None:
    """Return the length beyond which attention stops being plainly causal, if there is one."""
    config = network.config.get_text_config()
    stated = [getattr(config, name, None) for name in _WINDOWS]
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Its frequencies change with the longest sequence in a call.
        stated.append(rope.get("original_max_position_embeddings"))
    lengths: list[Any] = list(filter(_is_length, stated))
    return min(lengths, default=None)


def _is_length(value: object) -> bool:
    return type(value) is int and value > 0
