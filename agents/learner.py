"""Samples replay, updates both agents, and publishes their weights."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax

from ..core.errors import RunError
from ..replay.tables import Snapshot, Weights
from .batches import Batcher
from .config import Role
from .networks import flatten
from .policy import Description, NeuralPolicy
from .updates import TrainingState, Updater

# Gradient norms are measured, and weights published, once in this many rounds.
_NORM_ROUNDS, _PUBLISH_ROUNDS = 16, 4


class Learner:
    def __init__(
        self,
        updater: Updater,
        batcher: Batcher,
        weights: Weights,
        descriptions: Mapping[Role, Description],
        state: TrainingState,
    ) -> None:
        self._updater, self._batcher, self._weights = updater, batcher, weights
        self._descriptions = descriptions
        self._state, self._pending = state, {}
        self.rounds = 0
        self.metrics: dict[str, float] = {}
        self._publish(0)

    def step(self, steps: int, progress: float) -> None:
        """Starts a round of updates. It runs in the background while the next one is rendered."""
        batches = self._batcher.next_round()
        self._await_round()
        if self.rounds % _PUBLISH_ROUNDS == 0:
            self._publish(steps)
        norms = self._gradient_norms(batches)
        self._state, metrics = self._updater.update(self._state, batches, progress)
        self._started({**metrics, **norms})

    def policies(self, training: dict[str, Any]) -> list[NeuralPolicy]:
        """The target networks, which average out the last updates' noise."""
        return [
            NeuralPolicy(
                dataclasses.replace(self._descriptions[role], training=training),
                agent.target["policy"],
                agent.target["critic"] if role == "state" else None,
            )
            for role, agent in self._state.items()
        ]

    def _await_round(self) -> None:
        self.metrics |= {
            name: float(value) for name, value in jax.device_get(self._pending).items()
        }
        if diverged := [name for name, value in self.metrics.items() if not math.isfinite(value)]:
            raise RunError(
                f"Learning diverged: {diverged[0]} is not finite. Lower the learning rates."
            )

    def _started(self, metrics: Mapping[str, Any]) -> None:
        self._pending = metrics
        self.rounds += 1

    def _gradient_norms(self, batches: Mapping[Role, Any]) -> Mapping[str, Any]:
        due = "vision" in batches and self.rounds % _NORM_ROUNDS == 1
        return self._updater.gradient_norms(self._state, batches["vision"]) if due else {}

    def _publish(self, steps: int) -> None:
        for role in self._updater.objectives.config.roles:
            self._weights.publish(
                role, Snapshot(steps, flatten(self._state[role].target["policy"]))
            )
