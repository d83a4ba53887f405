"""Networks, learners, actors and the policy file."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .policy import NeuralPolicy


def load_policy(source: str | os.PathLike[str]) -> "NeuralPolicy":
    """Loads a policy file, or `pretrained:stack`."""
    from . import policy_file  # JAX would slow every `--help`.

    return policy_file.load_policy(source)
