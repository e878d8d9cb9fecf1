"""Which processes die and when the provider fails, in what order, and for how long."""

import random
from dataclasses import dataclass

WORKERS = ("worker", "second")
DISK = "disk"
"""As a victim, the home's disk is filled. The home must be a small file system of its own."""


@dataclass(frozen=True)
class Fault:
    victims: tuple[str, ...]
    down_s: float = 0
    """How long they stay dead."""
    late: tuple[str, ...] = ()
    """These die near the end of that time, with work done that the others have not heard of."""
    provider: str = ""
    """From the same moment the provider is `down` or `throttling`, for `provider_s`."""
    provider_s: float = 0

    @property
    def is_one_worker(self):
        is_lone = len(self.victims) == 1 and not (self.late or self.provider)
        return is_lone and self.victims[0] in WORKERS

    def __str__(self):
        late = f", then {' and '.join(self.late)}" if self.late else ""
        killed = f"Killed {', '.join(self.victims)} for {self.down_s:g} s{late}"
        provider = f"Provider {self.provider} for {self.provider_s:g} s"
        return ". ".join([killed] * bool(self.victims) + [provider] * bool(self.provider))


@dataclass(frozen=True)
class Kill:
    name: str
    at: float
    back_at: float
    alone: bool = False
    """A worker died while all else was well, so the time that its jobs lost is its own."""


SHORT = (
    Fault(("worker",), provider="throttling", provider_s=4),
    Fault(("postgres", "redis", "api"), provider="down", provider_s=4),
    Fault(("temporal",), 1.5, late=("second",)),
)
# An outage of 7 s outlasts a heartbeat and a lease.
_FULL = (
    Fault(("worker",)),
    Fault(("second",)),
    Fault(("worker",), 8),
    Fault(("second",), 8),
    Fault(WORKERS),
    Fault(("api", "redis"), 3),
    Fault(("postgres",)),
    Fault(("postgres",), 7, late=("second",)),
    Fault(("temporal",), 3, late=("worker",)),
    Fault(("temporal", "postgres"), 7),
    Fault((*WORKERS, "api", "redis", "postgres", "temporal", "supervisor")),
    Fault((), provider="down", provider_s=25),
    Fault(("worker",), provider="down", provider_s=12),
    Fault((), provider="throttling", provider_s=20),
    Fault(("redis", "second"), 3, provider="throttling", provider_s=15),
)


def full(seed):
    return random.Random(f"{seed}/faults").sample(_FULL, len(_FULL))
