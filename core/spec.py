"""The contract between a policy and whatever it drives."""

import dataclasses
from collections.abc import Mapping
from typing import Protocol

import numpy as np

Observation = Mapping[str, np.ndarray]

# x, y, z and yaw velocity, then the gripper.
ACTION_SIZE = 5
# Pinch point x, y, z (m), yaw (rad) and finger opening (m).
PROPRIO_SIZE = 5
# Position (m), then a w, x, y, z quaternion of the frame with x right, y down and z forward.
POSE_SIZE = 7
# `state` begins with each object's offset from the pinch point, in this unit.
OFFSET_UNIT_M = 0.1

VISION_KEYS = ("pixels", "proprio", "camera_pose")
STATE_KEYS = ("state",)


def task_title(task: str) -> str:
    """Without a task file's hash. An edit to that file does not outdate a robot's episodes."""
    return task.rpartition("@")[0] or task


@dataclasses.dataclass(frozen=True)
class Spec:
    """What observations hold and what actions mean."""

    image_px: int
    camera_poses: tuple[tuple[float, ...], ...]
    """Each camera's nominal pose."""
    camera_fovs_deg: tuple[float, ...]
    proprio_low: tuple[float, ...]
    proprio_high: tuple[float, ...]
    control_hz: float
    max_speed_m_s: float
    max_yaw_rad_s: float
    object_count: int
    state_size: int
    visible_state_size: int
    """The leading part of `state`, which holds only what cameras and proprioception reveal."""

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        cameras = len(self.camera_poses)
        return {
            "pixels": (cameras, self.image_px, self.image_px, 3),
            "proprio": (PROPRIO_SIZE,),
            "camera_pose": (cameras, POSE_SIZE),
            "state": (self.state_size,),
        }

    @property
    def dtypes(self) -> dict[str, type[np.uint8] | type[np.float32]]:
        return {key: np.uint8 if key == "pixels" else np.float32 for key in self.shapes}

    def differences(self, other: "Spec") -> list[str]:
        """The fields that differ, of those that bear on a robot's episodes."""
        simulated = ("object_count", "state_size", "visible_state_size")
        names = (field.name for field in dataclasses.fields(self) if field.name not in simulated)
        return [name for name in names if getattr(self, name) != getattr(other, name)]


class Policy(Protocol):
    """Maps one observation to an action, or a batch of observations to a batch of actions."""

    @property
    def keys(self) -> tuple[str, ...]:
        """The observation keys that it reads."""
        ...

    def reset(self) -> None:
        """Called before each episode."""
        ...

    def __call__(self, observation: Observation) -> np.ndarray: ...
