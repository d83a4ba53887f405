"""Training examples from the simulator: a new cast, film and look each time."""

from typing import Any

import cv2
import numpy as np

from ...core.machine import core_count
from ...envs import cameras, raycast
from ...envs.config import EnvConfig
from ...envs.draws import Draws
from ...envs.looks import Look, draw_looks
from ...envs.one_shot import primitives
from ...envs.one_shot.catalogue import TRAINING
from ...envs.one_shot.demonstrator import TRAINING_ROOMS, Demonstrator
from ...envs.one_shot.episodes import demonstrate, filmed
from ...envs.one_shot.families import FAMILIES, Family, rivals
from ...envs.one_shot.staging import Staging, draw_cast
from .config import VIDEO_PX
from .method import Example

# A camera or a codec softens edges, and our renderer does not.
_BLURRED_SHARE, _BLUR_PX = 0.5, (0.4, 0.8)
_RETARGETED_SHARE = 0.6


class SimulatedExamples:
    def __init__(
        self, env: EnvConfig, shift: str, demonstrations: int, generator: np.random.Generator
    ) -> None:
        """`env.task` is a family. `shift` may also be `mixed`, for either of the demonstrator's."""
        self._env, self._shift = env, shift
        self._film = Demonstrator(env, VIDEO_PX, core_count())
        self._view = Demonstrator(env, env.cell.image_px, core_count())
        self._family: Family = self._film.family
        draws = Draws([generator], demonstrations)
        cast = draw_cast(self._family, draws, TRAINING)
        self._shown = demonstrate(env, cast, draws, noisy=True, threads=core_count())

    def draw(
        self, count: int, frames: int, moments: int, generator: np.random.Generator
    ) -> Example:
        draws, shown = Draws([generator], count), self._shown
        which = draws.integers(0, len(shown.length) - 1)
        staging = shown.staging.rows(which)._replace(cast=draw_cast(self._family, draws, TRAINING))
        look = self._look(staging, draws)
        rows = (
            which[:, None],
            (draws.uniform(0, 1, moments) * shown.length[which, None]).astype(int),
        )
        layout, proprio = self._retargeted(shown.layout[rows], draws), shown.proprio[rows]
        self._view.props.lay_out(layout, staging)
        points = self._view.points(layout, staging)
        thing, destination = points[..., :2, :2].reshape(-1, 2, 2).swapaxes(0, 1)
        cue = primitives.Cue(
            proprio.reshape(count * moments, -1), thing, destination, shown.holding[rows].ravel()
        )
        seen = cameras.project(
            points[:, :, None], look.camera_pose[:, None, :, None], look.fov_deg[:, None, :, None]
        )
        video, video_points = self._video(staging, look, draws, frames)
        return Example(
            video=_softened(video, generator),
            family=np.full(count, FAMILIES.index(self._family)),
            video_points=video_points,
            pixels=_softened(self._view.draw(layout, look), generator),
            proprio=proprio,
            camera_pose=look.reported_pose[:, None].repeat(moments, axis=1),
            action=primitives.act(self._family, self._env.cell, cue).reshape(count, moments, -1),
            points=points[..., :2, :2],
            image_points=seen,
        )

    def _look(self, staging: Staging, draws: Draws) -> Look:
        """Shuffling the objects' colour channels keeps a network from learning them by heart."""
        look = draw_looks(self._env, self._view.model, draws)
        self._view.props.dress(look.surfaces, staging)
        own: Any = look.surfaces[:, self._view.props.materials]
        order = draws.uniform(0, 1, 1, 3).argsort(axis=-1)
        for colour in (raycast.COLOUR, raycast.SECOND_COLOUR):
            own[..., colour] = np.take_along_axis(own[..., colour], order, axis=-1)
        look.surfaces[:, self._view.props.materials] = own
        return look

    def _retargeted(self, layout: np.ndarray, draws: Draws) -> np.ndarray:
        """Some rivals change places, or the gripper's own place would give the answer away."""
        among = np.array(self._view.props.objects[rivals(self._family)])
        shuffled = draws.uniform(0, 1, layout.shape[1], len(among)).argsort(axis=-1)
        kept = draws.uniform(0, 1, layout.shape[1], 1) > _RETARGETED_SHARE
        order = among[np.where(kept, np.arange(len(among)), shuffled)]
        layout[:, :, among] = np.take_along_axis(layout, order[..., None], axis=2)
        return layout

    def _video(
        self, staging: Staging, robot: Look, draws: Draws, frames: int
    ) -> tuple[np.ndarray, np.ndarray]:
        film, rooms = self._film, draws.integers(TRAINING_ROOMS[0], TRAINING_ROOMS[-1])
        share = {"large": 1, "mixed": 0.5}.get(self._shift, 0)
        look = film.look(robot, draws, np.where(draws.uniform(0, 1) < share, rooms, -1))
        if self._shift == "none":
            which = draws.integers(0, len(self._shown.length) - 1)
            staging = self._shown.staging.rows(which)._replace(cast=staging.cast)
            film.props.lay_out(layout := filmed(self._shown, which, frames), staging)
        else:
            layout, staging = film.perform(staging.cast, look, draws, frames)
        poses, fovs_deg = look.camera_pose[:, None], look.fov_deg[:, None]
        points = cameras.project(film.points(layout, staging), poses, fovs_deg)
        return film.draw(layout, look)[:, :, 0], points


def _softened(images: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    for index in np.flatnonzero(generator.random(len(images)) < _BLURRED_SHARE):
        stack = images[index].reshape(-1, *images.shape[-2:])
        cv2.GaussianBlur(stack, (3, 3), generator.uniform(*_BLUR_PX), stack)
    return images
