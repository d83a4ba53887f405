"""The simulated tasks. Importing this registers them with Gymnasium."""

from typing import TYPE_CHECKING, Any

import gymnasium

from .config import EnvConfig
from .tasks import TASKS

if TYPE_CHECKING:
    from .dm_view import Environment


def load(task: str = "stack", seed: int | None = None, **settings: Any) -> "Environment":
    """A task as a `dm_env.Environment`. `settings` are the other fields of `EnvConfig`."""
    from .dm_view import Environment  # MuJoCo and numba would slow every `--help`.

    return Environment(EnvConfig(task=task, **settings), seed)


for _task in TASKS:
    gymnasium.register(
        f"Sim2Arm/{_task.title()}-v0", f"{__name__}.gym_view:GymEnvironment", kwargs={"task": _task}
    )
