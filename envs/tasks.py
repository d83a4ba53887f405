"""The tasks: objects, rewards, goals and a scripted expert."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from . import expert, goals, rewards
from .cell import Vector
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
