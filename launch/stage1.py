"""Stage 1 as a job: its tables, actors, evaluator and learning loop."""

import dataclasses
import math
import time
from collections.abc import Iterator
from pathlib import Path

from ..agents.actor import Actor, demonstrate, example_blocks
from ..agents.batches import DEMONSTRATIONS, TRANSITIONS_PER_BLOCK, Batcher, blocks_per_round
from ..agents.config import Role
from ..agents.evaluator import Evaluator
from ..agents.learner import Learner
from ..agents.networks import Networks
from ..agents.objectives import Objectives
from ..agents.policy import Description, NeuralPolicy
from ..agents.policy_file import FILE_NAMES, save_policy
from ..agents.updates import Updater
from ..core.settings import read_toml, to_data
from ..envs.observations import build_spec
from ..envs.simulation import Simulation
from ..replay.blocks import BLOCK_STARTS, steps_per_block
from ..replay.tables import Replay, Table, Weights
from .run_dir import CHECKPOINTS, CONFIG
from .runtimes.job import Record
from .train_config import TrainConfig

_MIN_REPLAY_BLOCKS = 64
_LOG_PERIOD_S = 2.0


class Stage1:
    def __init__(self, run_dir: Path, started: float) -> None:
        self.run_dir, self.started = run_dir, started
        self._config = config = self._read_config()
        self.seed, self.evaluates, self._logged = config.seed, True, -math.inf
        cut = min(config.episode_steps, config.actors.episode_steps)
        self._training_env = dataclasses.replace(config, episode_steps=cut)
        self._block_steps = steps_per_block(cut)
        self._return_steps = config.agent.mpo.return_steps
        self._filled = sorted({config.agent.table(role) for role in config.agent.roles})

    def tables(self) -> list[Table]:
        agent = self._config.agent
        burst = max(map(self._config.actors.simulations, agent.roles))
        example = example_blocks(self._config, self._return_steps)
        capacity = max(math.ceil(agent.replay_steps / self._block_steps), burst)
        ratio = agent.replay_ratio * self._block_steps / TRANSITIONS_PER_BLOCK
        drawn = blocks_per_round(agent)
        tables = [
            # With less slack than an actor's burst plus a draw, each side would wait for the other.
            Table(
                name,
                example,
                capacity,
                _MIN_REPLAY_BLOCKS,
                ratio,
                burst * ratio + drawn[name],
            )
            for name in self._filled
        ]
        if DEMONSTRATIONS in drawn:
            blocks = agent.demonstrations * math.ceil(
                self._training_env.episode_steps / BLOCK_STARTS
            )
            tables.append(Table(DEMONSTRATIONS, example, capacity=blocks, min_size=blocks))
        return tables

    def weight_names(self) -> tuple[str, ...]:
        return self._config.agent.roles

    def actor_names(self) -> list[str]:
        return [f"{role}_actor" for role in self._config.actor_roles()]

    def actor(self, index: int, replay: Replay, weights: Weights) -> Actor:
        role = self._config.actor_roles()[index]
        simulation = Simulation(self._training_env, self._config.actors.simulations(role))
        policy, table = NeuralPolicy(self._describe(role), None), self._config.agent.table(role)
        return Actor(
            simulation, policy, self._return_steps, table, replay, weights, (index, self.seed)
        )

    def evaluator(self, weights: Weights) -> Evaluator:
        policies = [NeuralPolicy(self._describe(role), None) for role in self._config.agent.roles]
        settings = self._config.evaluation
        return Evaluator(self._config, policies, weights, settings.episodes, settings.every_steps)

    def learn(self, replay: Replay, weights: Weights) -> Iterator[Record]:
        config, updater = self._config, Updater(self._objectives())
        learner = Learner(
            updater,
            Batcher(config, config.agent, replay, self.seed),
            weights,
            {role: self._describe(role) for role in config.agent.roles},
            updater.init(self.seed),
        )
        self._demonstrate(replay)
        yield {}
        steps, progress, checkpoints = 0, 0.0, 0
        while progress < 1:
            learner.step(steps, progress)
            steps, progress = self._advance(learner, replay)
            if steps // config.evaluation.every_steps > checkpoints:
                checkpoints = steps // config.evaluation.every_steps
                self._save(learner, steps, self.run_dir / CHECKPOINTS / f"{steps:09d}")
            yield self._record(learner, steps, progress)
        self._save(learner, steps, self.run_dir)

    def _read_config(self) -> TrainConfig:
        return read_toml(TrainConfig(), self.run_dir / CONFIG)

    def _objectives(self) -> Objectives:
        agent = self._config.agent
        return Objectives(Networks(build_spec(self._config), agent.network), agent)

    def _demonstrate(self, replay: Replay) -> None:
        agent = self._config.agent
        if DEMONSTRATIONS in blocks_per_round(agent):
            for blocks in demonstrate(
                self._training_env, agent.demonstrations, self._return_steps, self.seed
            ):
                replay.add(DEMONSTRATIONS, blocks)

    def _advance(self, learner: Learner, replay: Replay) -> tuple[int, float]:
        """The actors' steps so far, and the run's progress."""
        steps = round(self._block_steps * sum(map(replay.inserted, self._filled)))
        # Actors start ahead, and a short run should still get its share of updates.
        learned = self._sampled(learner) / self._config.agent.replay_ratio
        return steps, self._progress(min(steps, learned))

    def _sampled(self, learner: Learner) -> int:
        drawn = blocks_per_round(self._config.agent)
        return learner.rounds * TRANSITIONS_PER_BLOCK * sum(drawn[table] for table in self._filled)

    def _record(self, learner: Learner, steps: int, progress: float) -> Record:
        if not (self._is_due() or progress >= 1):
            return {}
        ratio = self._sampled(learner) / max(steps, 1)
        return {"steps": steps, "progress": progress, "replay_ratio": ratio} | learner.metrics

    def _is_due(self) -> bool:
        """True once in each logging period."""
        due = time.monotonic() - self._logged > _LOG_PERIOD_S
        self._logged = time.monotonic() if due else self._logged
        return due

    def _progress(self, steps: float) -> float:
        config = self._config
        by_time = (time.time() - self.started) / (60 * config.minutes) if config.minutes else 0
        if config.steps is None:
            return min(by_time, 1)
        # The clock takes over only from a run that will not reach its steps in time.
        return min(max(steps / config.steps, 2 * by_time - 1), 1)

    def _describe(self, role: Role) -> Description:
        config = self._config
        spec, cell = build_spec(config), to_data(config.cell)
        return Description(role, spec, config.agent.network, config.task, cell)

    def _save(self, learner: Learner, steps: int, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for policy in learner.policies({"steps": steps, "settings": to_data(self._config)}):
            save_policy(policy, folder / FILE_NAMES[policy.description.kind])
