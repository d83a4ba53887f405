"""Scores several policies on the same episodes of one cell, and can stop and resume at any one."""

import csv
import io
import sys
from collections.abc import Generator, Mapping
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.files import write_atomically
from ..core.outcomes import Outcomes, robot_outcomes
from ..envs.draws import Stream
from ..robot.config import Motion, RealConfig, RobotConfig
from ..robot.episodes import run_trial
from ..robot.session import open_rig
from .robot_policy import load_for_cell
from .stand_in_pool import Order, run_orders

Trial = tuple[str, int]
Verdict = tuple[bool, bool]

_COLUMNS = ("policy", "episode", "success", "strict_success")
_TRUTH = {"0": False, "1": True}
_STAND_IN_BATCH = 100


def run_trials(
    robot: RobotConfig,
    motion: Motion,
    task: str,
    policies: Mapping[str, str],
    episodes: int,
    seed: int,
    log: Path,
) -> dict[str, Outcomes]:
    """`policies` are files by name. `log` is a CSV file, which holds the trials done so far."""
    done = _read(log)
    real = isinstance(robot, RealConfig)
    due = [trial for trial in schedule(list(policies), episodes, seed) if trial not in done]
    if real:
        verdicts = _on_arm(robot, motion, task, policies, due, seed)
    else:
        orders = (Order(policies[name], task, Stream.EVALUATION, seed, i) for name, i in due)
        verdicts = (result[:2] for result in run_orders(robot, motion, orders))
    try:
        for count, (verdict, trial) in enumerate(zip(verdicts, due, strict=True), 1):
            done[trial] = verdict
            if real or count % _STAND_IN_BATCH == 0:
                _write(log, done)
                # An operator who judges the trials is not told which policy ran, or how it does.
                print(f"Trial {count} of {len(due)} done.", file=sys.stderr)
    finally:
        verdicts.close()
        _write(log, done)
    return {
        name: robot_outcomes([done[name, index] for index in range(episodes)]) for name in policies
    }


def schedule(names: list[str], episodes: int, seed: int) -> list[Trial]:
    """Every policy takes each episode in a new random order, so a cell's drift favours none."""
    return [
        (names[which], index)
        for index in range(episodes)
        for which in np.random.default_rng([seed, index]).permutation(len(names))
    ]


def _on_arm(
    robot: RealConfig,
    motion: Motion,
    task: str,
    sources: Mapping[str, str],
    due: list[Trial],
    seed: int,
) -> Generator[Verdict]:
    if not due:
        return
    policies = {name: load_for_cell(source, robot.cell) for name, source in sources.items()}
    with open_rig(robot, task, motion) as rig:
        for name, index in due:
            yield run_trial(rig, policies[name], seed, index)[1]


def _read(log: Path) -> dict[Trial, Verdict]:
    if not log.exists():
        return {}
    try:
        with log.open(newline="", encoding="utf-8-sig") as file:
            rows = [[cell.strip().lower() for cell in row] for row in csv.reader(file)]
        trials = [row for row in rows if any(row)][1:]
        return {(name, int(i)): (_TRUTH[ever], _TRUTH[last]) for name, i, ever, last in trials}
    except (ValueError, KeyError) as error:
        raise UserError(
            f"{log} is damaged ({error}). After its heading, each line is a policy's name, an"
            " episode's number and two of 0 or 1, with commas between."
        ) from error


def _write(log: Path, done: Mapping[Trial, Verdict]) -> None:
    text = io.StringIO()
    rows = [(*trial, *map(int, verdict)) for trial, verdict in done.items()]
    csv.writer(text).writerows([_COLUMNS, *rows])
    write_atomically(log, text.getvalue().encode())
