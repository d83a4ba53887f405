"""Learn a task from pixels in simulation, and write a policy, a report and a video."""

import argparse
import dataclasses
import sys
import time
from pathlib import Path
from typing import Annotated

import tyro

from ...core.settings import read_toml
from ...robot.config import load_robot_config
from .. import run_dir as files
from ..train_config import TrainConfig


@dataclasses.dataclass(frozen=True)
class Arguments:
    settings: Annotated[TrainConfig, tyro.conf.arg(name="")]
    run_dir: Path | None = None
    """A new or empty folder. By default, runs/TASK-DATE-TIME."""
    config: Path | None = None
    """A TOML file of settings, such as an earlier run's config.toml. Flags override it."""
    robot: str | None = None
    """Train for this cell: a cell file or stand-in:NAME. It overrides the file's cell and delay."""


def main(argv: list[str]) -> None:
    started = time.time()
    arguments = tyro.cli(
        Arguments,
        args=argv,
        default=Arguments(_defaults(argv)),
        prog="sim2arm train",
        description=__doc__,
    )
    config = arguments.settings.resolved()
    run_dir = arguments.run_dir or Path("runs", f"{config.task}-{time.strftime('%Y%m%d-%H%M%S')}")

    from ...agents.policy_file import FILE_NAMES
    from ..training import train

    print(f"Learning {config.task} in {run_dir}, in the {config.runtime} runtime.", file=sys.stderr)
    scores = train(config, run_dir, started)
    for role, score in scores.items():
        print(f"{role.title()} agent: {score}")
    print(f"Policy: {run_dir / FILE_NAMES[next(iter(scores))]}")
    print(f"Report: {run_dir / files.REPORT}\nVideo:  {run_dir / files.VIDEO}")


def _defaults(argv: list[str]) -> TrainConfig:
    """The file is read first, so that flags are laid over it."""
    parser = argparse.ArgumentParser("sim2arm train", add_help=False, allow_abbrev=False)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--robot")
    parser.add_argument("--steps")
    parser.add_argument("--minutes")
    known, _ = parser.parse_known_args(argv)
    defaults = read_toml(TrainConfig(), known.config) if known.config else TrainConfig()
    if known.robot:
        defaults = defaults.centred_on(load_robot_config(known.robot))
    # A budget given by flag replaces the file's whole budget.
    replaced = known.steps or known.minutes
    return dataclasses.replace(defaults, steps=None, minutes=None) if replaced else defaults
