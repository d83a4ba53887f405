"""A part of a cluster that Slurm places, and puts back in its queue when it is pre-empted."""

import os
import subprocess
import sys
from pathlib import Path

from ...core.errors import UserError
from ...core.timer import Timer
from .config import Allocated, Slurm
from .parts import Order

_QUERY_PERIOD_S = 5.0
_TIMEOUT_S = 120
_FINAL = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL"}
_FINAL |= {"PREEMPTED", "DEADLINE"}


def command(slurm: Slurm, order: Order, log: Path, after: str | None) -> list[str]:
    """Options go here and not in #SBATCH lines, which have quoting rules of their own."""
    asked = order.place
    assert isinstance(asked, Allocated)
    options = {
        "job-name": f"sim2arm-{order.name}",
        "output": str(log.absolute()).replace("%", "%%"),
        "open-mode": "append",
        "nodes": 1,
        "cpus-per-task": asked.cores,
        "gres": asked.gpus and f"gpu:{asked.gpus}",
        "mem": asked.memory_gb and f"{asked.memory_gb}G",
        "account": slurm.account,
        "partition": asked.partition or slurm.partition,
        "time": slurm.minutes,
        # Until the learner runs, actors would only hold cores.
        "dependency": after and f"after:{after}",
    }
    given = (f"--{name}={value}" for name, value in options.items() if value)
    return ["sbatch", "--parsable", "--requeue", *given, *slurm.options]


class SlurmJob:
    def __init__(
        self, slurm: Slurm, order: Order, log: Path, after: str | None, detach: bool
    ) -> None:
        """Unless it is detached, the job is cancelled when this process ends, however it does."""
        submitted = _call(command(slurm, order, log, after), order.script)
        if submitted.returncode:
            raise UserError(f"Slurm refused the job {order.name}: {submitted.stderr.strip()}")
        self.id = submitted.stdout.split()[-1].partition(";")[0]
        self._name, self._said, self._timer = order.name, "", Timer(_QUERY_PERIOD_S)
        self._status: int | None = None
        self._guard = None
        if not detach:
            cancel = ["sh", "-c", 'read -r _; exec scancel --quiet "$0"', self.id]
            self._guard = subprocess.Popen(cancel, stdin=subprocess.PIPE, start_new_session=True)

    def status(self) -> int | None:
        if self._status is None and self._timer.is_due():
            self._status = self._query()
        return self._status

    def stop(self) -> None:
        if self._guard and self._guard.stdin:
            self._guard.stdin.close()
        elif self._status is None:
            _call(["scancel", "--quiet", self.id])

    def _query(self) -> int | None:
        fields = "--Format=State:30,exit_code:12,ReasonList:200"
        answer = _call(["squeue", "--noheader", "--states=all", f"--jobs={self.id}", fields])
        if not answer.stdout.strip():
            # Slurm has forgotten the job, or else is away for now.
            return 1 if answer.returncode == 0 or "Invalid job id" in answer.stderr else None
        state, wait_status, *where = answer.stdout.split()
        if (said := " ".join([state.lower(), *where])) != self._said:
            self._said = said
            print(f"{self._name}: job {self.id} is {said}", file=sys.stderr)
        if state not in _FINAL:
            return None
        status = os.WEXITSTATUS(int(wait_status))
        return 0 if state == "COMPLETED" else status or 1


def _call(arguments: list[str], script: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            arguments, input=script, capture_output=True, text=True, timeout=_TIMEOUT_S
        )
    except FileNotFoundError:
        raise UserError(f"There is no {arguments[0]} here. Run this on a login host.") from None
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(arguments, 1, "", f"no answer in {_TIMEOUT_S} s")
