"""The doctor's checks of a robot: its driver's conformance, and its cameras' views."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from ..core.errors import RunError
from ..robot import conformance
from ..robot.config import Motion, RealConfig, RobotConfig
from ..robot.cube_finder import IMAGE_PX, CubeFinder, CubeNotFound
from ..robot.session import open_rig
from ..robot.station import Station
from .overlay import PICTURE_PX, Overlay


@contextlib.contextmanager
def robot_checks(
    robot: RobotConfig, motion: Motion, picture: Path
) -> Iterator[dict[str, Callable[[], str]]]:
    overlay = Overlay(robot.cell)

    def draw(station: Station) -> str:
        return overlay.draw(picture, station.images(PICTURE_PX), station.servo.sense()[0])

    finder = (
        CubeFinder(robot.cell, robot.cubes, 2)
        if isinstance(robot, RealConfig) and robot.reset == "scripted"
        else None
    )
    checks = conformance.AT_REST | {"picture": draw}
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
