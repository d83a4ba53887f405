"""Waits with a deadline."""

import time
from collections.abc import Callable

from .interface import Halt

_POLL_S = 0.02


def wait_until(ready: Callable[[], object], timeout_s: float, problem: Callable[[], str]) -> None:
    """Raises `Halt` with `problem()` if `ready()` is still false after the timeout."""
    deadline = time.monotonic() + timeout_s
    while not ready():
        if time.monotonic() > deadline:
            raise Halt(problem())
        time.sleep(_POLL_S)
