"""One thin file for each command."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any, TypeVar

import tyro

from ...core.settings import read_toml
from ..run_dir import saved_config

T = TypeVar("T")

# A switch with no --no-... twin.
Flag = tyro.conf.FlagCreatePairsOff[bool]


def peek(argv: list[str], *names: str) -> argparse.Namespace:
    """The flags that decide the defaults of others."""
    parser = argparse.ArgumentParser("sim2arm", add_help=False, allow_abbrev=False)
    for name in names:
        parser.add_argument(f"--{name}")
    return parser.parse_known_args(argv)[0]


def from_file(defaults: T, argv: list[str]) -> T:
    """The settings of a run to resume and of any --config file, for flags to be laid over."""
    known = peek(argv, "config", "steps", "minutes", "run-dir")
    if "--resume" in argv:
        defaults = read_toml(defaults, saved_config(known.run_dir and Path(known.run_dir)))
    settings: Any = read_toml(defaults, Path(known.config)) if known.config else defaults
    # A budget given by flag replaces the file's whole budget.
    if known.steps or known.minutes:
        settings = dataclasses.replace(settings, steps=None, minutes=None)
    return settings
