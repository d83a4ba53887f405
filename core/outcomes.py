"""What a set of episodes came to."""

from typing import NamedTuple

import numpy as np


class Outcomes(NamedTuple):
    """One entry an episode."""

    success: np.ndarray
    """The goal was met at some step."""
    strict_success: np.ndarray
    """The task stood finished at the last step."""
    mean_reward: np.ndarray
