"""What a runtime needs to know in order to run something. It only wires these parts together."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from ...replay.tables import Replay, Table, Weights

Record = Mapping[str, float]
Log = Callable[[Record], None]


class Actor(Protocol):
    table: str

    def step(self) -> int:
        """Adds to `table`, and returns how many steps it added."""
        ...


class Evaluator(Protocol):
    def step(self) -> Record:
        """Scores, or nothing if none are due."""
        ...


class Job(Protocol):
    """Each process builds its own copy from the run's folder and the time that the run began."""

    run_dir: Path
    started: float
    seed: int
    evaluates: bool
    """Whether it wants its evaluator run."""

    def __init__(self, run_dir: Path, started: float) -> None: ...

    def tables(self) -> list[Table]: ...

    def weight_names(self) -> tuple[str, ...]: ...

    def actor_names(self) -> list[str]: ...

    def actor(self, index: int, replay: Replay, weights: Weights) -> Actor: ...

    def evaluator(self, weights: Weights) -> Evaluator: ...

    def learn(self, replay: Replay, weights: Weights) -> Iterator[Record]:
        """Yields once when weights are out, then after each round. It saves before it ends."""
        ...
