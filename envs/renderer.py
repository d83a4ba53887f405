"""Pictures of a MuJoCo model without OpenGL, from its bodies' poses and a look."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..core.errors import UserError
from . import raycast
from .cameras import rotation_matrices
from .engine import MjModel
from .looks import Look

_NOISE_STARTS = 1 << 15
# Consecutive frames read far-apart stretches of the noise table.
_NOISE_STRIDE = 12_343
# Fewer scenes than this are not worth a thread.
_SCENES_PER_THREAD = 64


class Renderer:
    """Draws planes, boxes and capsules, with Lambertian light and no shadows."""

    def __init__(self, model: MjModel, image_px: int, threads: int = 1) -> None:
        drawable = np.isin(model.geom_type, (raycast.PLANE, raycast.BOX, raycast.CAPSULE))
        for geom in np.flatnonzero(~drawable | (model.geom_matid < 0)):
            raise UserError(
                f"Cannot draw geom {model.geom(geom).name or geom!s}: it must be a plane, a box"
                " or a capsule, and have a material."
            )
        self._image_px, self._threads, self._pool = image_px, threads, ThreadPoolExecutor(threads)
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
        (count, cameras), side = look.fov_deg.shape, self._image_px
        images = np.empty((count, cameras, side, side, 3), np.uint8)
        depths = np.empty((count, cameras, 0), np.float32) if depth is None else depth
        starts = (look.noise_seed + frame * _NOISE_STRIDE) % _NOISE_STARTS
        shares = max(min(self._threads, count // _SCENES_PER_THREAD), 1)

        def draw(share: int) -> None:
            rows = slice(share * count // shares, (share + 1) * count // shares)
            part = Look(*(field[rows] for field in look))
            self._draw(layout[rows], part, starts[rows], images[rows], depths[rows])

        list((self._pool.map if shares > 1 else map)(draw, range(shares)))
        return images

    def _draw(
        self,
        layout: np.ndarray,
        look: Look,
        noise_starts: np.ndarray,
        images: np.ndarray,
        depths: np.ndarray,
    ) -> None:
        (count, cameras), bodies = look.fov_deg.shape, layout[:, self._bodies]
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
        raycast.draw(
            self._kinds,
            self._materials,
            np.ascontiguousarray(self._sizes * scale, np.float32),
            frames.astype(np.float32),
            np.tan(np.radians(look.fov_deg) / 2).astype(np.float32),
            np.ascontiguousarray(look.surfaces),
            lights,
            self._noise,
            noise_starts,
            look.noise_level.astype(np.float32),
            images,
            depths,
        )
