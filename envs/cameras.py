"""Camera poses. A camera's frame has x right, y down and z forward, as in OpenCV."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from .cell import Camera


def nominal_poses(cameras: Sequence[Camera]) -> np.ndarray:
    """[C, 7]: position, then a w, x, y, z quaternion."""
    position = np.array([camera.position_m for camera in cameras], float)
    forward = np.array([camera.target_m for camera in cameras]) - position
    right = np.cross(forward, (0, 0, 1))
    axes = np.stack([right, np.cross(forward, right), forward], axis=-1)
    rotation = Rotation.from_matrix(axes / np.linalg.norm(axes, axis=1, keepdims=True))
    return np.column_stack([position, rotation.as_quat(canonical=True, scalar_first=True)])


def turned(quaternions: np.ndarray, turns_rad: np.ndarray) -> np.ndarray:
    """Quaternions [C, 4], each turned about its own axes by rotation vectors [N, C, 3]."""
    start = Rotation.from_quat(np.tile(quaternions, (len(turns_rad), 1)), scalar_first=True)
    result = start * Rotation.from_rotvec(turns_rad.reshape(-1, 3))
    return result.as_quat(scalar_first=True).reshape(*turns_rad.shape[:-1], 4)


def rotation_matrices(quaternions: np.ndarray) -> np.ndarray:
    """[..., 4] to [..., 3, 3]."""
    flat = Rotation.from_quat(quaternions.reshape(-1, 4), scalar_first=True)
    return flat.as_matrix().reshape(*quaternions.shape[:-1], 3, 3)
