"""Builds and launches a Launchpad program. `distributed.py` runs this in its own process.

It answers in lines of JSON on standard output: any number with "record", then "done" or "failed".
"""

import functools
import json
import os
import pkgutil
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any, TextIO

import launchpad as lp
from launchpad.nodes.python.local_multi_processing import PythonProcess

from .plan import Plan, run_node

_POLL_S = 0.2
# It tells people which process is which node.
_NODE_VARIABLE = "SIM2ARM_NODE"
# Only the learner may take a GPU or more than one thread.
_MODEST = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "", "NPROC": "1"}


def build_program(plan: Plan) -> lp.Program:
    """There is no CourierNode, because Courier calls whatever a message names, on an open port."""
    program = lp.Program("sim2arm")
    for label, node in plan.nodes.items():
        program.add_node(lp.PyNode(functools.partial(run_node, node, os.getpid())), label=label)
    return program


def main() -> None:
    planner, scratch, *arguments = sys.argv[1:]
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Launchpad prints.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    plan = pkgutil.resolve_name(planner)(Path(scratch), *arguments)
    program = build_program(plan)
    resources = {
        label: PythonProcess(env={_NODE_VARIABLE: label} | ({} if label == "learner" else _MODEST))
        for label in program.groups
    }
    manager: Any = lp.launch(
        program, "local_mp", local_resources=resources, terminal="output_to_files"
    )
    threading.Thread(target=_forward, args=(plan, answers), daemon=True).start()
    # Launchpad's own wait does not say which node ended. Its version is pinned.
    processes = {label: manager._active_workers[f"{label}/0"][0] for label in plan.nodes}
    while not (ended := [label for label, node in processes.items() if node.poll() is not None]):
        time.sleep(_POLL_S)
    answers.write(json.dumps({"failed": ended[0], "status": processes[ended[0]].returncode}) + "\n")
    threading.Event().wait()


def _forward(plan: Plan, answers: TextIO) -> None:
    for answer in plan.answers:
        answers.write(json.dumps(answer) + "\n")


def _end_with_parent() -> None:
    """Standard input closes when the parent ends, however it does."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
