"""The built-in tasks, and finding any task by its name."""

import functools

from ..core.errors import UserError
from ..core.settings import choose
from . import expert, goals, rewards, task_files
from .one_shot.families import FAMILIES, object_names
from .shapes import Cube
from .task import Task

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
    """One of `TASKS`, a name from `use_task`, or a one-shot family, as in `push` or `push:12`."""
    if task_files.is_own(name):
        return task_files.load_task(name)
    if task_files.is_task_file(name):
        raise UserError(f"{name} is code. Give it as --task, or through `sim2arm.envs.use_task`.")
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
