"""The report of an adaptation run."""

from pathlib import Path

import numpy as np

from ..agents.correction import recoloured, warped
from ..agents.policy import NeuralPolicy
from ..core.files import write_atomically
from ..core.machine import core_count
from ..replay.blocks import Blocks
from ..reports import media
from ..reports.curves import ADAPTATION_PANELS, curves_svg
from ..reports.metrics import read_metrics
from ..reports.page import Report, Section, write_report
from . import run_dir as files
from .verdict import Verdict, read_verdict

_FRAMES = 6


def write_adaptation_report(run_dir: Path) -> None:
    rows = read_metrics(run_dir / files.METRICS)
    report = Report(
        title=f"sim2arm: adaptation, {run_dir.resolve().name}",
        summary=f"Adapted for {rows[-1]['seconds'] / 60:.1f} minutes on {core_count()} cores.",
        sections=[
            *findings(run_dir),
            Section("Learning curves", svg=curves_svg(rows, ADAPTATION_PANELS)),
        ],
        settings=(run_dir / files.CONFIG).read_text(),
    )
    write_report(run_dir / files.REPORT, report)


def findings(run_dir: Path) -> list[Section]:
    verdict = read_verdict(run_dir)
    summary = Section("What adapting found", " ".join(verdict.lines()))
    return [summary, _checks(verdict), *_correction(run_dir / files.CORRECTION)]


def _checks(verdict: Verdict) -> Section:
    table = [
        ["Checkpoint", "Simulated success", "CFD accuracy", "Proprioception error", "Drift", ""]
    ]
    for row in verdict.rows:
        table.append(
            [
                f"{row.steps:,} steps" if row.steps else "Source",
                f"{row.simulated_success:.1%}",
                f"{row.cfd_accuracy:.1%}",
                f"{row.proprio_error_mm:.1f} mm",
                f"{row.drift_mm:.1f} mm",
                "chosen" if row is verdict.chosen else "collapsed" * row.collapsed,
            ]
        )
    text = (
        "The last three columns are from held-out real episodes. Drift is how far resting or held"
        " objects seem to move. None of these uses a label, and nothing else chose the checkpoint."
    )
    return Section("Checks", text, table)


def write_correction_picture(run_dir: Path, policy: NeuralPolicy, real: Blocks) -> None:
    """The learner draws it, since the episodes may be on another host."""
    if not (correction := policy.correction):
        return (run_dir / files.CORRECTION).unlink(missing_ok=True)
    raw = real["pixels"][:_FRAMES, 0]
    corrected = np.uint8(recoloured(correction.colour, warped(correction.warp, raw)))
    picture = media.png(media.sheet(np.concatenate([raw, corrected]), len(raw)))
    write_atomically(run_dir / files.CORRECTION, picture)


def _correction(path: Path) -> list[Section]:
    text = "Real frames, and below them as corrected."
    return [Section("The correction", text, png=path.read_bytes())] if path.exists() else []
