"""Builds and launches a job's Launchpad program. `distributed.py` runs this in its own process.

It answers in lines of JSON on standard output: any number with "record", then "done" or "failed".
"""

import functools
import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any, TextIO

import launchpad as lp
import psutil
from launchpad.nodes.python.local_multi_processing import PythonProcess

from ...replay.reverb_tables import ReverbRecords
from . import nodes

_NODE_VARIABLE = "SIM2ARM_NODE"
# Only the learner may take a GPU or more than one thread.
_MODEST = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "", "NPROC": "1"}


def build_program(context: nodes.Context) -> lp.Program:
    """There is no CourierNode, because Courier calls whatever a message names, on an open port."""
    parts: dict[str, tuple[Any, ...]] = {
        "replay": (nodes.replay_node, context),
        "learner": (nodes.learner_node, context),
        "evaluator": (nodes.evaluator_node, context),
    }
    for index, name in enumerate(context.job().actor_names()):
        parts[f"{name}_{index}"] = (nodes.actor_node, context, index)
    program = lp.Program("sim2arm")
    for label, part in parts.items():
        program.add_node(lp.PyNode(functools.partial(nodes.run_node, *part)), label=label)
    return program


def main() -> None:
    job_class, run_dir, started, scratch = sys.argv[1:]
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Launchpad prints.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    address_file = Path(scratch) / "address"
    context = nodes.Context(job_class, Path(run_dir), float(started), address_file, os.getpid())
    program = build_program(context)
    resources = {
        label: PythonProcess(env={_NODE_VARIABLE: label} | ({} if label == "learner" else _MODEST))
        for label in program.groups
    }
    lp.launch(program, "local_mp", local_resources=resources, terminal="output_to_files")
    labels = {child: child.environ().get(_NODE_VARIABLE) for child in psutil.Process().children()}
    threading.Thread(target=_forward, args=(context, answers), daemon=True).start()
    # Launchpad's own wait does not say which node ended.
    ended: list[Any] = []
    while not ended:
        ended, _ = psutil.wait_procs([c for c in labels if labels[c]], timeout=0.2)
    failure = {"failed": labels[ended[0]], "status": int(ended[0].returncode)}
    answers.write(json.dumps(failure) + "\n")
    threading.Event().wait()


def _forward(context: nodes.Context, answers: TextIO) -> None:
    records = ReverbRecords(context.address())
    while True:
        answers.write(json.dumps(records.get()) + "\n")


def _end_with_parent() -> None:
    """Standard input closes when the parent ends, however it does."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
