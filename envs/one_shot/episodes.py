"""Scripted robot demonstrations, kept as poses so that any cast can be drawn into them."""

from typing import NamedTuple

import numpy as np

from ..config import EnvConfig
from ..draws import Draws
from ..simulation import Simulation
from . import goals
from .staging import Staging

# Little happens after this.
_STEPS, _EVERY_STEPS = 130, 2
_AFTERMATH_STEPS = 14
# Noise makes the script show how it recovers. It drifts, so that it takes the arm somewhere.
_NOISE, _NOISE_MEMORY = np.array([0.4, 0.4, 0.3, 0.3, 0.0]), 0.8


class Demonstrations(NamedTuple):
    staging: Staging
    layout: np.ndarray  # [N, T, bodies, 10]
    proprio: np.ndarray  # [N, T, 5]
    holding: np.ndarray  # [N, T]
    length: np.ndarray  # [N]: the rows up to a little after the task was done


def demonstrate(
    env: EnvConfig, cast: np.ndarray, draws: Draws, noisy: bool, threads: int = 1
) -> Demonstrations:
    simulation, rows, noise = Simulation(env, len(cast), threads), [], 0.0
    simulation.reset(draws, cast)
    unfinished = np.zeros(len(cast))
    for step in range(_STEPS):
        world = simulation.world
        if step % _EVERY_STEPS == 0:
            seen = simulation.observe(("layout", "proprio"))
            rows.append((seen["layout"], seen["proprio"], goals.holding(world)))
        noise = _NOISE_MEMORY * noise + draws.within(1, len(_NOISE)) * _NOISE * noisy
        unfinished += 1 - simulation.step(goals.expert(world) + noise)
    length = np.minimum((unfinished + _AFTERMATH_STEPS) // _EVERY_STEPS, len(rows)).astype(int)
    layout, proprio, holding = (np.stack(column, axis=1) for column in zip(*rows, strict=True))
    assert simulation.world.staging is not None
    return Demonstrations(simulation.world.staging, layout, proprio, holding, length)


def filmed(demonstrations: Demonstrations, which: np.ndarray, frames: int) -> np.ndarray:
    """Layouts [N, frames, bodies, 10], evenly spread over those episodes."""
    rows = np.linspace(0, demonstrations.length[which] - 1, frames, axis=1).round().astype(int)
    return demonstrations.layout[which[:, None], rows]
