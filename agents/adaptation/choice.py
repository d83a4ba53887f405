"""Chooses among a run's checkpoints by their checks, and by nothing else."""

import math
from collections.abc import Sequence

from .checks import Check

# A larger fall in simulated success is a collapse. It is three standard errors at 200 episodes.
_COLLAPSE = 0.05


def collapsed(source: Check, check: Check) -> bool:
    return check.simulated_success < source.simulated_success - _COLLAPSE - 1e-9


def choose(checks: Sequence[Check]) -> int:
    """The first is the source's. The best has the least product of its errors on real episodes."""

    def error(index: int) -> float:
        check = checks[index]
        if collapsed(checks[0], check):
            return math.inf
        return check.drift_mm * check.proprio_error_mm * (1 - check.cfd_accuracy)

    return min(range(len(checks)), key=error)
