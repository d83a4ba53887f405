"""The stand-in as a `Robot`, on its own clock, so that it runs as fast as the machine allows."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from ...core.errors import UserError
from ...envs import observations
from ...envs.arm import SAWYER
from ...envs.cell import Cell
from ...envs.config import NO_RANDOMIZATION, EnvConfig
from ...envs.draws import Draws, Stream
from ...envs.physics import Physics
from ...envs.tasks import find_task
from ..config import StandInConfig
from ..interface import Reading
from ..safety import Safety
from ..servo import Servo
from ..station import Station
from .optics import RaycastView, Sensor

# Nobody is there to clear a stop and nothing can break, so a hard knock only ends the episode.
_SAFETY = Safety(stop_force_n=300, fence_m=0.1, tilt_deg=45)


class StandInRobot:
    arm = SAWYER

    def __init__(self, config: StandInConfig, task: str, side: int = 128) -> None:
        env = EnvConfig(task=task, cell=_true_cell(config), randomization=NO_RANDOMIZATION)
        self.physics, self._sensor = Physics(env, 1), Sensor(config, side)
        if config.renderer == "opengl" and env.definition.family:
            raise UserError('One-shot tasks need a stand-in whose renderer is "raycast".')
        if config.renderer == "opengl":
            from .workshop import OpenGlView

            self._view = OpenGlView(env, config.floor_image, side)
            self._scene = lambda: self.physics.batch.qpos[0]
        else:
            self._view = RaycastView(self.physics.model, env.cell, config.floor_image, side)
            self._scene = lambda: self.physics.layout
        self.time_s, self._cameras = 0.0, len(env.cell.cameras)
        self.restart(Draws.for_episodes(Stream.INTERACTIVE, 0, [0]))

    def restart(self, draws: Draws) -> None:
        """Puts the arm and the cubes where a simulated episode with the same draws begins."""
        self.physics.reset(draws)
        if isinstance(self._view, RaycastView):
            self.physics.dress(self._view.surfaces)
        self._generator = np.random.default_rng(draws.integers(0, 2**31))
        self._velocity, self._close = np.zeros(len(SAWYER.joints)), self.physics.starts_closed

    def advance(self) -> None:
        self.physics.drive(self._velocity, self._close)
        self.time_s += self.physics.model.opt.timestep

    def read(self) -> Reading:
        angles, velocities, opening, force = self.physics.senses
        return Reading(
            self.time_s,
            angles[0],
            velocities[0],
            opening[0],
            force[0],
            self._cameras * [self.time_s],
        )

    def images(self) -> Sequence[np.ndarray]:
        return self._sensor(self._view(self._scene()), self._generator)

    def enable(self) -> None:
        """It is always ready."""

    def move(self, joint_velocity: np.ndarray) -> None:
        self._velocity = joint_velocity

    def grip(self, close: bool) -> None:
        self._close = close

    def close(self) -> None:
        self._view.close()


class StandInStation(Station):
    """It is its own reset and its own scorer, which alone see the cubes' poses."""

    def __init__(self, config: StandInConfig, task: str, speed: float = 1.0) -> None:
        self._stand_in, self._task = StandInRobot(config, task), find_task(task)
        self._delay_steps = config.delay_steps
        fovs_deg = [camera.fov_deg for camera in config.cell.cameras]
        super().__init__(self._stand_in, config.cell, _SAFETY, fovs_deg, speed)
        self.reset(Draws.for_episodes(Stream.INTERACTIVE, 0, [0]))

    def now(self) -> float:
        return self._stand_in.time_s

    def reset(self, draws: Draws) -> None:
        self._stand_in.restart(draws)
        self.servo = Servo(self.robot, self.cell, _SAFETY, self.now)
        self.servo.start()
        self._stand_in.time_s += self._stand_in.physics.model.opt.timestep
        self._waiting = collections.deque([self._stand_in.physics.idle_action] * self._delay_steps)
        self._success = False
        self.hold()

    def _submit(self, action: np.ndarray, wide: bool, retreating: bool) -> None:
        self._waiting.append(action)
        super()._submit(self._waiting.popleft(), wide, retreating)

    def watch(self) -> None:
        self._success = self._success or bool(self._task.achieved(self._stand_in.physics.read())[0])

    def true_state(self) -> np.ndarray:
        """The label that only an oracle may learn from."""
        return observations.state(self._stand_in.physics.read())[0]

    def verdict(self) -> tuple[bool, bool]:
        return self._success, bool(self._task.finished(self._stand_in.physics.read())[0])

    def _pass_time(self, until_s: float) -> None:
        self._stand_in.advance()
        while self.now() < until_s - 1e-6:
            self.servo.tick()
            self._stand_in.advance()


def _true_cell(config: StandInConfig) -> Cell:
    cell = config.cell
    still = [(0, 0, 0)] * len(cell.cameras)
    shifts = zip(config.camera_shift_m or still, config.camera_aim_shift_m or still, strict=True)
    cameras = tuple(
        dataclasses.replace(
            camera,
            position_m=tuple(np.add(camera.position_m, shift)),
            target_m=tuple(np.add(camera.target_m, aim)),
        )
        for camera, (shift, aim) in zip(cell.cameras, shifts, strict=True)
    )
    return dataclasses.replace(
        cell,
        cameras=cameras,
        friction=cell.friction * config.friction_scale,
        cube_mass_kg=cell.cube_mass_kg * config.mass_scale,
    )
