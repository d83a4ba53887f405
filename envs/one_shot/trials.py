"""The one-shot benchmark: a video of each held-out task, then trials from new starts."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from ...core.spec import Policy
from ..config import EnvConfig
from ..draws import Draws, Stream
from ..looks import Look, draw_looks
from ..simulation import Simulation
from . import goals
from .demonstrator import TRAINING_ROOMS, Demonstrator, Shift
from .episodes import demonstrate, filmed
from .staging import held_out_cast, other_target, stage

Background = Literal["seen", "novel-1", "novel-2"]
MAX_TRIALS = 1000


class Results(NamedTuple):
    """One entry for each trial."""

    success: np.ndarray
    right_object: np.ndarray
    followed: np.ndarray
    """It did what the wrong video shows."""


class Tasks:
    """Held-out tasks of one family. A number fixes the objects, and with `seed` the rest."""

    def __init__(self, env: EnvConfig, numbers: np.ndarray, seed: int, side: int) -> None:
        self._env, self._numbers, self._seed = env, numbers, seed
        self._film = Demonstrator(env, side)
        self._cast = held_out_cast(self._film.family, numbers)

    def videos(
        self, shift: Shift, background: Background, frames: int, wrong: bool = False
    ) -> np.ndarray:
        """[N, frames, side, side, 3]"""
        film, draws = self._film, Draws.for_episodes(Stream.FILMING, self._seed, self._numbers)
        cast = other_target(film.family, self._cast) if wrong else self._cast
        rooms = draws.integers(TRAINING_ROOMS[0], TRAINING_ROOMS[-1])
        if background != "seen":
            rooms[:] = TRAINING_ROOMS[-1] + int(background[-1])
        look = film.look(self._look(cast), draws, rooms if shift == "large" else None)
        if shift == "none":
            layout = filmed(
                demonstrate(self._env, cast, draws, False), np.arange(len(cast)), frames
            )
        else:
            layout, _ = film.perform(cast, look, draws, frames)
        return film.draw(layout, look)[:, :, 0]

    def run(
        self,
        policy: Policy,
        trials: int,
        threads: int,
        watch: Callable[[Simulation], None] = lambda _: None,
    ) -> Results:
        """`policy` acts for all the tasks at once."""
        simulation, rows = Simulation(self._env, len(self._cast), threads), []
        for trial in range(trials):
            episodes = self._numbers * MAX_TRIALS + trial
            simulation.reset(
                Draws.for_episodes(Stream.EVALUATION, self._seed, episodes), self._cast
            )
            simulation.look = simulation.look._replace(surfaces=self._look(self._cast).surfaces)
            policy.reset()
            while not simulation.truncated:
                simulation.step(policy(simulation.observe(policy.keys)))
                watch(simulation)
            world, sound = simulation.world, ~simulation.physics.diverged
            rows.append(
                (
                    goals.succeeded(world) & sound,
                    goals.chosen(world) == 0,
                    goals.succeeded(world, -1) & sound,
                )
            )
        return Results(*map(np.concatenate, zip(*rows, strict=True)))

    def _look(self, cast: np.ndarray) -> Look:
        """A task's video and its trials share their surroundings."""
        draws = Draws.for_episodes(Stream.SETTING, self._seed, self._numbers)
        look = draw_looks(self._env, self._film.model, draws)
        self._film.props.dress(look.surfaces, stage(self._film.family, cast, self._env.cell, draws))
        return look
