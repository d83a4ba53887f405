"""Finds a task's mistakes in a moment, before a run is begun."""

from . import task_files
from .config import EnvConfig
from .controller import Controller
from .draws import Draws, Stream
from .physics import Physics

# No array of a `World` has another axis of this length, so a wrong axis shows.
_SIMULATIONS = 11


def check_task(config: EnvConfig) -> None:
    Controller(config.cell.simulated_arm, config.cell).check_workspace(bool(config.cell.arm))
    if task_files.is_own(config.task):
        task, draws = config.definition, Draws.for_episodes(Stream.TRAINING, 0, range(_SIMULATIONS))
        world = Physics(config, _SIMULATIONS).reset(draws)
        for call in filter(
            None, (*task.rewards.values(), task.achieved, task.finished, task.expert)
        ):
            call(world)
