"""The names that we use from MuJoCo, which ships no type stubs for its compiled modules."""

from mujoco import MjModel, mjtStage  # pyright: ignore[reportAttributeAccessIssue]
from mujoco.batch import Batch

__all__ = ["Batch", "MjModel", "mjtStage"]
