"""A job as Launchpad nodes. None returns: the launcher ends them all."""

import dataclasses
import functools
import pkgutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acme.utils import counting, loggers

from ...core.errors import RunError
from ...core.files import write_atomically
from ...replay import reverb_tables
from ..run_dir import ADDRESS
from .job import Job
from .plan import Plan

_SERVER_START_S = 300
_EVALUATOR_POLL_S = 1.0
_NODE_LOG_PERIOD_S = 10.0


@dataclasses.dataclass(frozen=True)
class Context:
    """All that a node is told."""

    job_class: str
    run_dir: Path
    started: float

    @property
    def address_file(self) -> Path:
        return self.run_dir / ADDRESS

    def job(self) -> Job:
        return pkgutil.resolve_name(self.job_class)(self.run_dir, self.started)

    def address(self) -> str:
        """The replay server's, once it is up and closed to other hosts."""
        deadline = time.monotonic() + _SERVER_START_S
        while not self.address_file.exists():
            if time.monotonic() > deadline:
                raise RunError(f"The replay server did not start within {_SERVER_START_S} s.")
            time.sleep(0.05)
        return self.address_file.read_text()


def plan(_: Path, job_class: str, run_dir: str, started: str) -> Plan:
    context = Context(job_class, Path(run_dir), float(started))
    job, nodes = context.job(), {"replay": replay_node, "learner": learner_node}
    if job.evaluates:
        nodes["evaluator"] = evaluator_node
    for index, name in enumerate(job.actor_names()):
        nodes[f"{name}_{index}"] = functools.partial(actor_node, index=index)

    def answers() -> Iterator[Any]:
        records = reverb_tables.ReverbRecords(context.address())
        while True:
            yield records.get()

    return Plan(
        {label: functools.partial(node, context) for label, node in nodes.items()}, answers()
    )


def replay_node(context: Context) -> None:
    job = context.job()
    server = reverb_tables.serve(job.tables(), job.weight_names())
    write_atomically(context.address_file, f"127.0.0.1:{server.port}".encode())
    threading.Event().wait()


def learner_node(context: Context) -> None:
    job, (replay, weights) = context.job(), _clients(context)
    logger = _RecordLogger(context.address())
    for record in job.learn(replay, weights):
        logger.write(record)
    logger.close()
    threading.Event().wait()


def actor_node(context: Context, index: int) -> None:
    actor, counter = context.job().actor(index, *_clients(context)), counting.Counter()
    logger = loggers.TerminalLogger(print_fn=print, time_delta=_NODE_LOG_PERIOD_S)
    while True:
        logger.write(counter.increment(steps=actor.step()))


def evaluator_node(context: Context) -> None:
    evaluator = context.job().evaluator(reverb_tables.ReverbWeights(context.address()))
    logger = _RecordLogger(context.address())
    while True:
        logger.write(evaluator.step())
        time.sleep(_EVALUATOR_POLL_S)


class _RecordLogger(loggers.Logger):
    """An Acme logger that writes to the launcher. Closing it says that the job is done."""

    def __init__(self, address: str) -> None:
        self._records = reverb_tables.ReverbRecords(address)

    def write(self, data: loggers.LoggingData) -> None:
        if data:
            self._records.put({"record": dict(data)})

    def close(self) -> None:
        self._records.put({"done": True})


def _clients(context: Context) -> tuple[reverb_tables.ReverbReplay, reverb_tables.ReverbWeights]:
    address = context.address()
    return reverb_tables.ReverbReplay(address), reverb_tables.ReverbWeights(address)
