"""The one adaptation learner. What differs between methods is in the `Method` that it is handed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...envs.cell import Cell
from ...replay.blocks import joined
from ...replay.tables import Weights
from ..config import Role
from ..correction import Correction, recoloured
from ..learner import Learner
from ..policy import Description, NeuralPolicy
from ..saving import Saved, finite, from_arrays, to_arrays
from ..updates import TrainingState
from .batches import AdaptationBatcher
from .calibration import Calibration, calibrate
from .locator import Locator
from .updates import AdaptationUpdater

# A method that corrects real frames spends this first share of its run on the locator.
_LOCATOR_SHARE = 0.25


class AdaptationLearner(Learner):
    def __init__(
        self,
        updater: AdaptationUpdater,
        batcher: AdaptationBatcher,
        weights: Weights,
        descriptions: Mapping[Role, Description],
        state: TrainingState,
        cell: Cell,
    ) -> None:
        super().__init__(updater, batcher, weights, descriptions, state)
        self.batcher, self._method, self._cell = batcher, updater.method, cell
        objects = descriptions["vision"].spec.object_count
        self.locator, self.locator_share, self.adapted_rounds = None, 0.0, 0
        if self._method.corrects:
            self.locator = Locator(batcher.painter, objects, batcher.generator)
            self.locator_share = _LOCATOR_SHARE

    def adapted(self, progress: float) -> float:
        """How far the policy's own updates have got. It is below 0 while the locator trains."""
        return (progress - self.locator_share) / (1 - self.locator_share)

    def step(self, steps: int, progress: float) -> None:
        if self.locator and self.adapted(progress) < 0:
            blocks = joined(list(self.batcher.sample().values()))
            metrics = self.locator.train(blocks, progress / self.locator_share)
            self._await_round()
            self._started(metrics)
            return
        if self.batcher.calibration is None:
            self.recalibrate()
        super().step(steps, self.adapted(progress))
        self.adapted_rounds += 1

    def recalibrate(self) -> None:
        """From the real episodes that there are by now."""
        if self.locator:
            warp = self._method.config.additions.warp
            self.batcher.calibration = calibrate(self.locator, self.batcher.real, self._cell, warp)
            self._share_colour()

    def policies(self, training: dict[str, Any]) -> list[NeuralPolicy]:
        policies, calibration = super().policies(training), self.batcher.calibration
        for policy in policies:
            if calibration and policy.description.kind == "vision":
                colour = np.asarray(self._state["vision"].target["colour"])
                policy.correction = Correction(calibration.warp, colour)
        return policies

    def publish(self, steps: int) -> None:
        super().publish(steps)
        self._share_colour()

    def save(self) -> Saved:
        arrays = to_arrays("locator", self.locator and self.locator.state)
        arrays |= self.batcher.calibration.save() if self.batcher.calibration else {}
        held = list(self.batcher.real.held.items())
        values = {"adapted_rounds": self.adapted_rounds, "held_out": held}
        return super().save() | Saved(finite(arrays), values)

    def restore(self, saved: Saved) -> None:
        super().restore(saved)
        if self.locator:
            self.locator.state = from_arrays("locator", self.locator.state, saved.arrays)
        self.adapted_rounds = saved.values["adapted_rounds"]
        self.batcher.real.held = dict(saved.values["held_out"])
        self.batcher.calibration = Calibration.restore(saved.arrays)
        self._share_colour()

    def _gradient_norms(self, batches: Mapping[Role, Any]) -> Mapping[str, Any]:
        """Compiling them would be a large part of so short a run."""
        return {}

    def _share_colour(self) -> None:
        if calibration := self.batcher.calibration:
            colour = self._state["vision"].target["colour"]
            backdrop = np.asarray(recoloured(colour, calibration.background[None]))
            self.batcher.backdrop = backdrop[0].round().astype(np.uint8)
