"""The tasks: objects, rewards, goals and a scripted expert."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import numpy as np

from ..core.errors import UserError
from ..core.settings import choose
from . import expert, goals, rewards
from .cell import Vector
from .one_shot.families import FAMILIES, Family, object_names
from .world import World

WorldFunction = Callable[[World], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Cube:
    name: str
    colour: Vector


@dataclasses.dataclass(frozen=True)
class Task:
    objects: tuple[Cube, ...]
    rewards: Mapping[str, WorldFunction]
    achieved: WorldFunction
    """True at any step makes the episode a success."""
    finished: WorldFunction
    """True at the last step makes it a strict success."""
    expert: WorldFunction
    family: Family | None = None
    """For a one-shot task, whose objects are not cubes."""
    number: int | None = None
    """Fixes those objects. Otherwise each episode draws its own, from the held-out ones."""


_GREEN = Cube("green", (0.15, 0.7, 0.2))
_YELLOW = Cube("yellow", (0.88, 0.8, 0.12))

TASKS = {
    "stack": Task(
        objects=(_GREEN, _YELLOW),
        rewards={"staged": rewards.staged_stack, "paper": rewards.paper_stack},
        achieved=goals.rests,
        finished=goals.rests_released,
        expert=expert.stack,
    ),
    "lift": Task(
        objects=(_GREEN,),
        rewards={"staged": rewards.staged_lift, "paper": rewards.paper_lift},
        achieved=goals.lifted,
        finished=goals.lifted,
        expert=expert.lift,
    ),
}


@functools.cache
def find_task(name: str) -> Task:
    """One of `TASKS`, a one-shot family, or such a family and a number, as in `push:12`."""
    base, colon, number = name.partition(":")
    base = choose("task", base, (*TASKS, *FAMILIES))
    if colon and (base in TASKS or not number.isdecimal()):
        raise UserError(f"{name!r} is not a task. Only {', '.join(FAMILIES)} take a :NUMBER.")
    if base in TASKS:
        return TASKS[base]
    from .one_shot import goals as one_shot  # It loads numba, which would slow every `--help`.

    family = FAMILIES[FAMILIES.index(base)]
    return Task(
        objects=tuple(Cube(name, (0.5, 0.5, 0.5)) for name in object_names(family)),
        rewards=dict.fromkeys(("staged", "paper"), lambda world: 1.0 * one_shot.succeeded(world)),
        achieved=one_shot.succeeded,
        finished=one_shot.succeeded,
        expert=one_shot.expert,
        family=family,
        number=int(number) if colon else None,
    )
