"""Builds observations, and the `Spec` that describes them."""

import numpy as np

from ..core.spec import ACTION_SIZE, OFFSET_UNIT_M, Spec
from .cameras import nominal_poses
from .config import EnvConfig
from .world import World

# Offsets are given at two scales, so that a network can both cross the basket and line up.
_COARSE_M, _FINE_M = OFFSET_UNIT_M, 0.02


def build_spec(config: EnvConfig) -> Spec:
    cell, objects = config.cell, len(config.definition.objects)
    pairs, yaw = objects * (objects - 1) // 2, float(np.radians(cell.yaw_limit_deg))
    visible = 6 + 7 * objects + 6 * pairs
    return Spec(
        image_px=cell.image_px,
        camera_poses=tuple(map(tuple, nominal_poses(cell.cameras).round(6).tolist())),
        camera_fovs_deg=tuple(camera.fov_deg for camera in cell.cameras),
        proprio_low=(*cell.workspace_low_m, -yaw, 0.0),
        proprio_high=(*cell.workspace_high_m, yaw, cell.gripper_stroke_m),
        control_hz=cell.control_hz,
        max_speed_m_s=cell.max_speed_m_s,
        max_yaw_rad_s=cell.max_yaw_rad_s,
        object_count=objects,
        state_size=visible + 4 + ACTION_SIZE + 11 * objects + pairs,
        visible_state_size=visible,
    )


def proprio(position_m: np.ndarray, yaw_rad: np.ndarray, opening_m: np.ndarray) -> np.ndarray:
    return np.column_stack([position_m, yaw_rad, opening_m]).astype(np.float32)


def state(world: World) -> np.ndarray:
    """Features of about unit size. The first 3 K are the objects' offsets from the tool."""
    cell = world.cell
    first, second = np.triu_indices(world.position.shape[1], 1)
    from_tool = world.position - world.tool_position[:, None]
    from_stack = world.position[:, first] - world.position[:, second] - (0, 0, cell.cube_size_m)
    grip = world.opening - cell.cube_size_m
    visible = [
        from_tool / _COARSE_M,
        np.tanh(from_tool / _FINE_M),
        world.height / cell.cube_size_m,
        from_stack / _COARSE_M,
        np.tanh(from_stack / _FINE_M),
        (world.tool_position - cell.floor_centre_m) / _COARSE_M,
        world.tool_yaw,
        grip / (cell.gripper_stroke_m - cell.cube_size_m),
        np.tanh(grip / 0.005),
    ]
    # A cube looks the same after a quarter turn about any axis, and so do these sums over its axes.
    axes = world.rotation[..., 0, :] + 1j * world.rotation[..., 1, :]
    yaw = (axes**4).mean(axis=-1) * np.exp(-4j * world.tool_yaw[:, None])
    hidden = [
        world.tool_velocity / cell.max_speed_m_s,
        np.tanh(world.wrist_force / 30),
        world.last_action,
        np.tanh(world.velocity / cell.max_speed_m_s),
        yaw.real,
        yaw.imag,
        (world.rotation[..., 2, :] ** 4).sum(axis=-1),
        20 * (world.scale - 1),
        world.touches_finger,
        world.touches_gripper,
        world.touches_basket,
        world.touches_object[:, first, second],
    ]
    parts = [part.reshape(len(grip), -1) for part in visible + hidden]
    return np.concatenate(parts, axis=1, dtype=np.float32)
