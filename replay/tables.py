"""The two interfaces through which actors and learners meet, whichever runtime wires them."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from .blocks import Blocks

# The most that `Replay.unsaved` yields at once.
PIECE_BLOCKS = 4096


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
    saved: bool = False
    """Checkpoints hold its blocks."""


class Replay(Protocol):
    def add(self, table: str, blocks: Blocks) -> None:
        """May wait for the sampler to catch up."""
        ...

    def sample(self, table: str, count: int) -> Blocks:
        """May wait for the writers to catch up."""
        ...

    def inserted(self, table: str) -> int:
        """Blocks ever added or restored."""
        ...

    def unsaved(self, table: str) -> Iterator[Blocks]:
        """What a `saved` table still holds of all that was added since the last call, in order."""
        ...

    def restore(self, table: str, blocks: Blocks) -> None:
        """Adds what is saved already. It must come first, and be within the table's `min_size`."""
        ...


class Flow(NamedTuple):
    """How a server's tables stand."""

    starved: list[str]
    """Those with a ratio that cannot be sampled until more is added."""
    has_weights: bool


class Snapshot(NamedTuple):
    version: int
    arrays: Mapping[str, np.ndarray]


class Weights(Protocol):
    """The newest snapshot under each name."""

    def publish(self, name: str, snapshot: Snapshot) -> None: ...

    def latest(self, name: str) -> Snapshot:
        """May wait for the first."""
        ...
