"""The names that we use from MuJoCo, which ships no type stubs for its compiled modules."""

from typing import Any

import mujoco as _mujoco
from mujoco import MjModel  # pyright: ignore[reportAttributeAccessIssue]
from mujoco.batch import Batch

mujoco: Any = _mujoco

__all__ = ["Batch", "MjModel", "mujoco"]
