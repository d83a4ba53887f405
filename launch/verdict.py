"""What an adaptation run found out without labels. It is the run's `checks.json`."""

import dataclasses
from pathlib import Path

import msgspec

from .run_dir import CHECKS


@dataclasses.dataclass(frozen=True)
class Row:
    steps: int
    """0 for the source."""
    simulated_success: float
    cfd_accuracy: float
    proprio_error_mm: float
    drift_mm: float
    collapsed: bool


@dataclasses.dataclass(frozen=True)
class CameraFinding:
    found: bool
    agreement: float
    moved_mm: float
    turned_deg: float

    def __str__(self) -> str:
        agreement = f"{self.agreement:.0%} of the gripper's sightings agree"
        if not self.found:
            return f"could not be placed, so its frames are not warped ({agreement})"
        return (
            f"seems moved by {self.moved_mm:.0f} mm and turned by {self.turned_deg:.1f} degrees"
            f" ({agreement})"
        )


@dataclasses.dataclass(frozen=True)
class Verdict:
    rows: list[Row]
    chosen_steps: int
    episodes: int
    cameras: list[CameraFinding]

    @property
    def chosen(self) -> Row:
        return next(row for row in self.rows if row.steps == self.chosen_steps)

    def lines(self) -> list[str]:
        source, chosen, last = self.rows[0], self.chosen, self.rows[-1]
        lines = [f"Camera {index} {camera}." for index, camera in enumerate(self.cameras)]
        if last.collapsed:
            lines.append(
                f"Simulated success collapsed, from {source.simulated_success:.1%} to"
                f" {last.simulated_success:.1%}, so an earlier policy is kept."
            )
        if chosen is source:
            return [
                *lines,
                "No checkpoint beat the source in the checks. The result is the source.",
            ]
        return [
            *lines,
            f"Chose the checkpoint at {chosen.steps:,} steps, from {self.episodes} real episodes.",
            f"Simulated success went from {source.simulated_success:.1%} to"
            f" {chosen.simulated_success:.1%}.",
            f"On held-out real episodes: CFD accuracy {source.cfd_accuracy:.1%} to"
            f" {chosen.cfd_accuracy:.1%}, proprioception error {source.proprio_error_mm:.1f} to"
            f" {chosen.proprio_error_mm:.1f} mm, object drift {source.drift_mm:.1f} to"
            f" {chosen.drift_mm:.1f} mm.",
        ]


def read_verdict(run_dir: Path) -> Verdict:
    return msgspec.json.decode((run_dir / CHECKS).read_bytes(), type=Verdict)
