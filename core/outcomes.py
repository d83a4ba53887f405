"""What a set of episodes came to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Outcomes(NamedTuple):
    """One entry an episode."""

    success: np.ndarray
    """The goal was met at some step."""
    strict_success: np.ndarray
    """The task stood finished at the last step."""
    mean_reward: np.ndarray


def robot_outcomes(verdicts: Sequence[tuple[bool, bool]]) -> Outcomes:
    """From each episode's success and strict success. A robot has no reward."""
    success, strict = np.array(verdicts).T
    return Outcomes(success, strict, np.full(len(verdicts), np.nan))
