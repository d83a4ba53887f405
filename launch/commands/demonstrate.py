"""Record demonstrations by guiding the arm by hand. A second call on a folder appends."""

import dataclasses
import sys
from pathlib import Path
from typing import Literal

import tyro

from ...core.errors import UserError
from ...robot.config import RealConfig, load_robot_config


@dataclasses.dataclass(frozen=True)
class Arguments:
    robot: str
    """A real cell's file."""
    task: Literal["place", "push", "pick-place", "stack", "lift"]
    """What you will show."""
    out: Path
    """The folder of episodes. For `one-shot train --data`, put the task's videos beside them."""


def main(argv: list[str]) -> None:
    arguments = tyro.cli(Arguments, args=argv, prog="sim2arm demonstrate", description=__doc__)
    robot = load_robot_config(arguments.robot)
    if not isinstance(robot, RealConfig):
        raise UserError(f"{arguments.robot} is a stand-in, which no hand can guide.")

    from ...envs.config import EnvConfig
    from ...envs.observations import build_spec
    from ...replay.episodes import appending, episode_files
    from ...robot.guiding import guided_episodes

    spec = build_spec(EnvConfig(task=arguments.task, cell=robot.cell))
    with appending(arguments.out, spec) as writer:
        for episode in guided_episodes(robot, arguments.task):
            print(f"Saving {episode.info.steps} steps as {writer.next_path}.", file=sys.stderr)
            writer.write(episode)
    print(f"{arguments.out} holds {len(episode_files(arguments.out))} episodes.")
