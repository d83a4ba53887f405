"""Actors on a host of their own. They come and go, and outlast the run's outages."""

import sys
import time

from ...core.errors import RunError, UserError
from .. import run_dir as files
from ..runtimes.launcher import launch
from .door import Door, Visit
from .tail import Tail

# A ticket comes from another host, so it may name only these.
_JOBS = ("sim2arm.launch.stage1:Stage1", "sim2arm.launch.stage2:Stage2")


def join_as_actors(door: Door, count: int) -> None:
    heard = time.monotonic()
    for visit in door.visits():
        if visit.ticket.job not in _JOBS:
            raise UserError(f"{door.run} is not a run of train or adapt.")
        if _act(door, visit, count):
            heard = time.monotonic()
        elif time.monotonic() - heard > door.patience_s:
            raise RunError(f"Gave up on {door.run}: its replay server does not answer.")


def _act(door: Door, visit: Visit, count: int) -> bool:
    """Runs actors for as long as the server answers. Returns whether it ever did."""
    logs, tails, answered = door.copy / files.LOGS, {}, False
    with launch("nodes:plan_actors", [visit.ticket.job, str(door.copy), str(count)], logs) as nodes:
        for answer in nodes.answers:
            if "lost" in answer or visit.is_cut:
                break
            if "answered" in answer and not answered:
                answered = True
                print(f"Joined the run on {visit.ticket.host}.", file=sys.stderr)
            if "notice" in answer:
                print(answer["notice"], file=sys.stderr)
            for log in logs.glob("*/0"):
                tails.setdefault(log, Tail(log)).relay(log.parent.name)
    print(f"Lost the run on {visit.ticket.host}.", file=sys.stderr)
    return answered
