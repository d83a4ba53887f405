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
        self._config = config = read_toml(TrainConfig(), run_dir / CONFIG)
        self.seed = config.seed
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
        config, agent = self._config, self._config.agent
        learner = Learner(
            Updater(Objectives(Networks(build_spec(config), agent.network), agent)),
            Batcher(config, agent, replay, self.seed),
            weights,
            {role: self._describe(role) for role in agent.roles},
            self.seed,
        )
        drawn = blocks_per_round(agent)
        if DEMONSTRATIONS in drawn:
            for blocks in demonstrate(
                self._training_env, agent.demonstrations, self._return_steps, self.seed
            ):
                replay.add(DEMONSTRATIONS, blocks)
        yield {}
        per_round = TRANSITIONS_PER_BLOCK * sum(drawn[table] for table in self._filled)
        steps, progress, checkpoints, logged = 0, 0.0, 0, -math.inf
        while progress < 1:
            learner.step(steps, progress)
            steps = round(self._block_steps * sum(map(replay.inserted, self._filled)))
            # Actors start ahead, and a short run should still get its share of updates.
            progress = self._progress(min(steps, learner.rounds * per_round / agent.replay_ratio))
            if steps // config.evaluation.every_steps > checkpoints:
                checkpoints = steps // config.evaluation.every_steps
                self._save(learner, steps, self.run_dir / CHECKPOINTS / f"{steps:09d}")
            due = progress >= 1 or time.monotonic() - logged > _LOG_PERIOD_S
            logged = time.monotonic() if due else logged
            ratio = learner.rounds * per_round / max(steps, 1)
            record = {"steps": steps, "progress": progress, "replay_ratio": ratio}
            yield record | learner.metrics if due else {}
        self._save(learner, steps, self.run_dir)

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
