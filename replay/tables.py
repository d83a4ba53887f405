"""The two interfaces through which actors and learners meet, whichever runtime wires them."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from .blocks import Blocks


@dataclasses.dataclass(frozen=True)
class Table:
    """Uniform sampling; the oldest block makes room. Everything here counts blocks."""

    name: str
    example: Blocks
    """Any blocks of the right shapes and types."""
    capacity: int
    min_size: int = 1
    """Sampling waits for this many."""
    samples_per_insert: float | None = None
    """The ratio that writers and the sampler are held to, if any."""
    slack: float = 0.0
    """Samples by which either side may run ahead of that ratio."""


class Replay(Protocol):
    def add(self, table: str, blocks: Blocks) -> None:
        """May wait for the sampler to catch up."""
        ...

    def sample(self, table: str, count: int) -> Blocks:
        """May wait for the writers to catch up."""
        ...

    def inserted(self, table: str) -> int:
        """Blocks ever added."""
        ...


class Snapshot(NamedTuple):
    version: int
    arrays: Mapping[str, np.ndarray]


class Weights(Protocol):
    """The newest snapshot under each name."""

    def publish(self, name: str, snapshot: Snapshot) -> None: ...

    def latest(self, name: str) -> Snapshot:
        """May wait for the first."""
        ...
