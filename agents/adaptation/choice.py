"""Chooses among a run's checkpoints by their checks, and by nothing else."""

import math
from collections.abc import Sequence

from .checks import Check

# A larger fall in simulated success is a collapse. Few episodes get more room, for their noise.
_COLLAPSE, _ENOUGH_EPISODES = 0.05, 200


def collapsed(source: Check, check: Check, episodes: int) -> bool:
    room = _COLLAPSE * max(_ENOUGH_EPISODES / episodes, 1) ** 0.5
    return check.simulated_success < source.simulated_success - room - 1e-9


def choose(checks: Sequence[Check], episodes: int) -> int:
    """The first is the source's. The best has the least product of its errors on real episodes."""

    def error(index: int) -> float:
        check = checks[index]
        if collapsed(checks[0], check, episodes):
            return math.inf
        return check.drift_mm * check.proprio_error_mm * (1 - check.cfd_accuracy)

    return min(range(len(checks)), key=error)
