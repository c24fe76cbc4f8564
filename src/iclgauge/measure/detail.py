"""How finely measurements sample. A language model, which costs far more to score, gets less."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Detail:
    curve_points: int = 10
    curve_episodes: int = 1000
    twin_points: int = 4
    twin_probes: int = 64
    """Validation episodes on which every twin is compared with its original."""
    gap_episodes: int = 256
    screen_probes: int = 512
    sensitivity_episodes: int = 10**9
    fewest_confirmed: int = 8
    """Exact twins that check the screen."""


FINE = Detail()
