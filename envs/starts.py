"""Where the tool and the objects begin an episode, in simulation and on a robot."""

import numpy as np

from .config import EnvConfig
from .draws import Draws
from .one_shot.catalogue import HELD_OUT
from .one_shot.staging import Staging, draw_cast, held_out_cast, stage

# Even at the tightest spacing allowed, about one layout in seven is valid.
_LAYOUT_TRIES = 256


def draw_tool_pose(config: EnvConfig, draws: Draws) -> np.ndarray:
    """[N, 4]: x, y, z and yaw."""
    cell, starts = config.cell, config.starts
    yaw = np.radians(min(starts.tool_yaw_deg, cell.yaw_limit_deg))
    low = np.array([*cell.workspace_low_m, -yaw])
    low[2] = max(low[2], cell.floor_z_m + starts.tool_clearance_m)
    return draws.uniform(low, np.array([*cell.workspace_high_m, yaw]), 4)


def draw_places(config: EnvConfig, draws: Draws) -> np.ndarray:
    """[N, K, 2]: each object's x and y."""
    starts, objects = config.starts, len(config.definition.objects)
    tries = draws.within(starts.object_range_m, _LAYOUT_TRIES, objects, 2)
    first, second = np.triu_indices(objects, 1)
    apart = np.linalg.norm(tries[:, :, first] - tries[:, :, second], axis=-1)
    chosen = (apart >= starts.object_spacing_m).all(axis=-1).argmax(axis=1)
    return tries[np.arange(draws.count), chosen] + config.cell.floor_centre_m[:2]


def draw_staging(config: EnvConfig, draws: Draws, cast: np.ndarray | None) -> Staging | None:
    """For a one-shot task. Without a `cast`, the objects are held-out ones."""
    task = config.definition
    if task.family is None:
        return None
    if cast is None and task.number is not None:
        cast = held_out_cast(task.family, np.full(draws.count, task.number))
    cast = draw_cast(task.family, draws, HELD_OUT) if cast is None else cast
    return stage(task.family, cast, config.cell, draws)
