"""How far a run has got, by its steps or by the clock."""

import time
from typing import Protocol


class Budget(Protocol):
    @property
    def steps(self) -> int | None: ...

    @property
    def minutes(self) -> float | None: ...


def budget_used(budget: Budget, steps: float, started: float) -> float:
    """From 0 to 1."""
    by_time = (time.time() - started) / (60 * budget.minutes) if budget.minutes else 0.0
    if budget.steps is None:
        return min(by_time, 1.0)
    # The clock takes over only from a run that will not reach its steps in time.
    return min(max(steps / budget.steps, 2 * by_time - 1), 1.0)
