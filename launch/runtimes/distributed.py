"""Runs a job as a Launchpad program, in a child process that leads its own process group.

Launchpad takes over the signals and the output of whichever process launches it. Kept apart, it
leaves this one free of TensorFlow and able to end every node at once.
"""

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from ...core.errors import RunError
from ..run_dir import ADDRESS, LOGS
from .job import Job, Log

_EXIT_TIMEOUT_S = 10
_LOG_TAIL_LINES = 40


def environment() -> dict[str, str]:
    """The variables under which Reverb and Launchpad import, quietly."""
    # They link to libpython, which a statically linked Python has not loaded.
    libraries = (os.environ.get("LD_LIBRARY_PATH"), sysconfig.get_config_var("LIBDIR"))
    return os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONUNBUFFERED": "1",
        # gRPC would send even loopback traffic to a configured proxy.
        "no_grpc_proxy": "127.0.0.1,localhost",
    }


def is_installed() -> bool:
    return importlib.util.find_spec("launchpad") is not None


def run(job: Job, log: Log) -> None:
    run_dir, job_class = job.run_dir.resolve(), f"{type(job).__module__}:{type(job).__name__}"
    arguments = [job_class, str(run_dir), str(job.started)]
    try:
        with launch("nodes:plan", arguments, run_dir / LOGS) as answers:
            for answer in answers:
                if "done" in answer:
                    return
                log(answer["record"])
    finally:
        (run_dir / ADDRESS).unlink(missing_ok=True)


@contextlib.contextmanager
def launch(
    planner: str, arguments: Sequence[str], logs: Path, niceness: int = 0
) -> Iterator[Iterator[Any]]:
    """Runs the `Plan` that a function in this package makes, until the block ends.

    Yields the plan's answers, and raises from there if a node dies.
    """
    logs.mkdir(exist_ok=True)
    command = ["nice", "-n", str(niceness), sys.executable, "-m", f"{__package__}.program"]
    with tempfile.TemporaryDirectory() as scratch, (logs / "launcher").open("w") as errors:
        launcher = subprocess.Popen(
            [*command, f"{__package__}.{planner}", scratch, *arguments],
            env=environment() | {"LAUNCHPAD_LOGGING_DIR": str(logs), "TMPDIR": scratch},
            # The working folder is on the import path, where a user's files could hide modules.
            cwd=scratch,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
        with launcher:
            try:
                yield _answers(launcher, logs)
            finally:
                _end_group(launcher.pid)


def _answers(launcher: subprocess.Popen[bytes], logs: Path) -> Iterator[Any]:
    for answer in map(json.loads, launcher.stdout or ()):
        if "failed" in answer:
            name = answer["failed"]
            raise _failure(f"node {name}", answer["status"], logs / name / "0")
        yield answer
    raise _failure("launcher", launcher.wait(_EXIT_TIMEOUT_S), logs / "launcher")


def _failure(who: str, status: int, log_file: Path) -> RunError:
    how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
    text = log_file.read_text(errors="replace").partition("\nExtension modules:")[0]
    lines = text.splitlines()[-_LOG_TAIL_LINES:]
    return RunError("\n".join([f"The {who} {how}. Its log, {log_file}, ends:", *lines]))


def _end_group(leader: int) -> None:
    members = []
    with contextlib.suppress(psutil.NoSuchProcess):
        members = psutil.Process(leader).children(recursive=True)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
    deadline = time.monotonic() + _EXIT_TIMEOUT_S
    for member in members:
        # Reaping orphans is init's business, so a zombie counts as gone.
        with contextlib.suppress(psutil.NoSuchProcess):
            while member.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
