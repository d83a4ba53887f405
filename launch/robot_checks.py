"""The doctor's checks of a robot: its driver's conformance, and its cameras' views."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..core.errors import RunError
from ..core.files import write_atomically
from ..envs.config import NO_RANDOMIZATION, EnvConfig
from ..envs.draws import Draws, Stream
from ..envs.looks import plain_colours, plain_look
from ..envs.physics import Physics
from ..envs.renderer import Renderer
from ..reports import media
from ..robot import conformance
from ..robot.config import Motion, RealConfig, RobotConfig
from ..robot.cube_finder import IMAGE_PX, CubeFinder, CubeNotFound
from ..robot.session import open_rig
from ..robot.station import Station

_PICTURE_PX = 256


@contextlib.contextmanager
def robot_checks(
    robot: RobotConfig, motion: Motion, picture: Path
) -> Iterator[dict[str, Callable[[], str]]]:
    twin = _Twin(robot)
    finder = (
        CubeFinder(robot.cell, robot.cubes, 2)
        if isinstance(robot, RealConfig) and robot.reset == "scripted"
        else None
    )
    checks = conformance.AT_REST | {"picture": functools.partial(twin.draw, picture)}
    if finder:
        checks["cubes"] = functools.partial(_cubes, finder)
    if isinstance(robot, RealConfig) and not motion.dry_run:
        checks |= conformance.IN_MOTION
    with open_rig(robot, "stack", motion) as rig:
        yield {name: functools.partial(check, rig.station) for name, check in checks.items()}


def _cubes(finder: CubeFinder, station: Station) -> str:
    try:
        green, yellow = finder(station.images(IMAGE_PX)).position.round(3).tolist()
    except CubeNotFound as missing:
        raise RunError(
            f"no camera shows the {('green', 'yellow')[missing.args[0]]} cube. Put both in the"
            " basket, or set cubes.hues_deg."
        ) from None
    return f"green at {green}, yellow at {yellow}"


class _Twin:
    """The training simulator's version of the cell."""

    def __init__(self, robot: RobotConfig) -> None:
        self._physics = Physics(EnvConfig(cell=robot.cell, randomization=NO_RANDOMIZATION), 1)
        self._physics.reset(Draws.for_episodes(Stream.INTERACTIVE, 0, [0]))
        self._look = plain_look(robot.cell, plain_colours(self._physics.model))
        self._renderer = Renderer(self._physics.model, _PICTURE_PX)
        # Compiling takes seconds, which a running servo could not spare.
        self._renderer.render(self._physics.layout, self._look)

    def draw(self, path: Path, station: Station) -> str:
        real, (reading, _) = station.images(_PICTURE_PX), station.servo.sense()
        self._physics.pose_arm_alone(reading.angles_rad, reading.opening_m)
        simulated = self._renderer.render(self._physics.layout, self._look)[0]
        rows = np.stack([real, simulated, real // 2 + simulated // 2], axis=1)
        write_atomically(path, media.png(media.sheet(rows, 1)))
        return f"{path} has a row for each camera: its view, the simulator's, and the two overlaid"
