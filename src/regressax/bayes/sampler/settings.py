"""What the user may choose about a run, and what is chosen for them."""

from dataclasses import dataclass
from typing import NamedTuple

from regressax.errors import check_count, check_fraction
from regressax.runtime import resolve_seed

NUTS, HMC = "NUTS", "HMC"
MAX_TREEDEPTH = 20
SCARCE = 0.125
"""The share of effective draws below which NUTS goes on for longer."""


class Transitions(NamedTuple):
    """How a chain gets from one draw to the next."""

    kernel: str = NUTS
    thin: int = 1
    """Iterations for each draw that is kept."""


@dataclass(frozen=True)
class Settings:
    chains: int = 4
    draws: int = 1000
    warmup: int = 1000
    seed: int | None = None
    prior_only: bool = False
    target_accept: float | None = None
    max_treedepth: int = 10

    def __post_init__(self) -> None:
        limits = {
            "chains": (1, 1000),
            "draws": (4, 10**7),
            "warmup": (0, 10**7),
            "max_treedepth": (1, MAX_TREEDEPTH),
        }
        for name, (least, most) in limits.items():
            object.__setattr__(self, name, check_count(name, getattr(self, name), least, most))
        if self.seed is not None:
            object.__setattr__(self, "seed", resolve_seed(self.seed))
        if self.target_accept is not None:
            check_fraction("target_accept", self.target_accept)
            object.__setattr__(self, "target_accept", float(self.target_accept))
