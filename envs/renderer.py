"""Pictures of a MuJoCo model without OpenGL, from its bodies' poses and a look."""

import numpy as np

from ..core.errors import UserError
from . import raycast
from .cameras import rotation_matrices
from .engine import MjModel
from .looks import Look

_NOISE_STARTS = 1 << 15
# Consecutive frames read far-apart stretches of the noise table.
_NOISE_STRIDE = 12_343


class Renderer:
    """Draws planes, boxes and capsules, with Lambertian light and no shadows."""

    def __init__(self, model: MjModel, image_px: int) -> None:
        drawable = np.isin(model.geom_type, (raycast.PLANE, raycast.BOX, raycast.CAPSULE))
        for geom in np.flatnonzero(~drawable | (model.geom_matid < 0)):
            raise UserError(
                f"Cannot draw geom {model.geom(geom).name or geom!s}: it must be a plane, a box"
                " or a capsule, and have a material."
            )
        self._image_px = image_px
        self._kinds, self._materials = model.geom_type.copy(), model.geom_matid.copy()
        self._bodies, self._sizes = model.geom_bodyid.copy(), model.geom_size.astype(np.float32)
        axes = rotation_matrices(model.geom_quat).swapaxes(-1, -2)
        self._frames = np.concatenate([axes, model.geom_pos[:, None]], axis=1)
        size = _NOISE_STARTS + 3 * image_px**2
        self._noise = np.random.default_rng(0).standard_normal(size, np.float32)

    def render(
        self,
        layout: np.ndarray,
        look: Look,
        frame: int | np.ndarray = 0,
        depth: np.ndarray | None = None,
    ) -> np.ndarray:
        """Layouts [N, bodies, 8] to images [N, C, H, W, 3]. Fills `depth` [N, C, H W] if given."""
        count, cameras = look.fov_deg.shape
        bodies, side = layout[:, self._bodies], self._image_px
        scale = bodies[..., 7:]
        frames = self._frames @ rotation_matrices(layout[..., 3:7])[:, self._bodies].swapaxes(
            -1, -2
        )
        frames[:, :, 3] = frames[:, :, 3] * scale + bodies[..., :3]
        frames = np.repeat(frames[:, None], cameras, axis=1)
        frames[..., 3, :] -= look.camera_pose[:, :, None, :3]
        to_camera = rotation_matrices(look.camera_pose[..., 3:])
        frames = (frames.reshape(count, cameras, -1, 3) @ to_camera).reshape(frames.shape)
        lights = np.empty((count, cameras, 4), np.float32)
        lights[..., :3] = (look.sun[:, None, None] @ to_camera)[:, :, 0]
        lights[..., 3] = look.ambient[:, None]
        images = np.empty((count, cameras, side, side, 3), np.uint8)
        raycast.draw(
            self._kinds,
            self._materials,
            np.ascontiguousarray(self._sizes * scale, np.float32),
            frames.astype(np.float32),
            np.tan(np.radians(look.fov_deg) / 2).astype(np.float32),
            np.ascontiguousarray(look.surfaces),
            lights,
            self._noise,
            (look.noise_seed + frame * _NOISE_STRIDE) % _NOISE_STARTS,
            look.noise_level.astype(np.float32),
            images,
            np.empty((count, cameras, 0), np.float32) if depth is None else depth,
        )
        return images
