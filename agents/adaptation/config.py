"""The settings of stage 2's learner."""

import dataclasses
from typing import Literal, NamedTuple

from ...core.errors import UserError
from ...core.settings import check_range

MethodName = Literal["cfd-plus", "cfd", "tcn", "dann", "oracle"]

SEQUENCE_STEPS = 32


class Tuned(NamedTuple):
    weight: float
    learning_rate: float
    steps: int
    """The paper's methods are cheaper, so they get more in about the same time."""


# Training end to end keeps stage 1's learning rate and steps.
TUNED: dict[MethodName, Tuned] = {
    "cfd-plus": Tuned(0.02, 0.0005, 24_000),
    "oracle": Tuned(0.02, 0.0005, 24_000),
    "cfd": Tuned(0.03, 0.003, 40_000),
    "tcn": Tuned(0.3, 0.003, 40_000),
    "dann": Tuned(1.0, 0.003, 40_000),
}


@dataclasses.dataclass(frozen=True)
class Additions:
    """What cfd-plus adds to CFD. Each can be switched off, to see what it is worth."""

    warp: bool = True
    """Find where the cameras really are, and warp real frames to where they should be."""
    colour: bool = True
    """Learn a colour transform of each real camera's frames."""
    twin_share: float = 0.5
    """Share of simulated frames drawn from those places, over the real background."""
    moment_weight: float = 1.0
    """Real latents should have the means and deviations of simulated ones."""
    drift_weight: float = 1.0
    """Objects in real frames should lie still or ride with the tool."""

    def __post_init__(self) -> None:
        check_range(self, 0, 0.9, "twin_share")
        check_range(self, 0, 1000, "moment_weight", "drift_weight")


@dataclasses.dataclass(frozen=True)
class AdaptationConfig:
    """Which self-supervised loss is added to MPO and BC, and what it may change."""

    method: MethodName = "cfd-plus"
    """Ours, or one of the paper's three. The oracle reads a stand-in's labels, for `compare`."""
    end_to_end: bool = False
    """Train every network from scratch with all the losses, and not the first layer alone."""
    task_objective: bool = True
    """Keep optimising MPO and BC on simulated data."""
    weight: float | None = None
    """Of CFD or TCN, or the ceiling of DANN's gradient reversal. By default, the tuned one."""
    learning_rate: float | None = None
    """Peak rate of the policy's layers. By default, the tuned one."""
    simulated_sequences: int = 2
    """Simulated sequences of 32 steps in each update's self-supervised loss."""
    real_sequences: int = 2
    """The same for real ones. DANN takes as many single frames as these hold, from each domain."""
    additions: Additions = dataclasses.field(default_factory=Additions)

    def __post_init__(self) -> None:
        check_range(self, 0, 1000, "weight")
        check_range(self, 1e-9, 0.1, "learning_rate")
        check_range(self, 1, 64, "simulated_sequences", "real_sequences")
        if self.end_to_end and self.method not in ("cfd", "tcn", "dann"):
            raise UserError(
                f"{self.method} starts from a trained policy. With end_to_end, choose the method"
                " cfd, tcn or dann."
            )
        if self.end_to_end and not self.task_objective:
            raise UserError("From scratch, and without the task objective, nothing learns to act.")

    @property
    def loss_weight(self) -> float:
        return TUNED[self.method].weight if self.weight is None else self.weight

    def policy_rate(self, stage_1_rate: float) -> float:
        return self.learning_rate or (
            stage_1_rate if self.end_to_end else TUNED[self.method].learning_rate
        )
