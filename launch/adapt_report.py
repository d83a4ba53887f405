"""The report of an adaptation run."""

from pathlib import Path

import numpy as np

from ..agents.correction import recoloured, warped
from ..agents.policy_file import FILE_NAMES, load_policy
from ..core.machine import core_count
from ..replay.episodes import episode_files, read_episode
from ..reports import media
from ..reports.curves import ADAPTATION_PANELS, curves_svg
from ..reports.metrics import read_metrics
from ..reports.page import Report, Section, write_report
from . import run_dir as files
from .verdict import Verdict, read_verdict

_FRAMES = 6


def write_adaptation_report(run_dir: Path, episodes: Path) -> None:
    rows = read_metrics(run_dir / files.METRICS)
    report = Report(
        title=f"sim2arm: adaptation, {run_dir.resolve().name}",
        summary=f"Adapted for {rows[-1]['seconds'] / 60:.1f} minutes on {core_count()} cores.",
        sections=[
            *findings(run_dir, episodes),
            Section("Learning curves", svg=curves_svg(rows, ADAPTATION_PANELS)),
        ],
        settings=(run_dir / files.CONFIG).read_text(),
    )
    write_report(run_dir / files.REPORT, report)


def findings(run_dir: Path, episodes: Path) -> list[Section]:
    verdict = read_verdict(run_dir)
    summary = Section("What adapting found", " ".join(verdict.lines()))
    return [summary, _checks(verdict), *_correction(run_dir, episodes)]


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


def _correction(run_dir: Path, episodes: Path) -> list[Section]:
    correction = load_policy(run_dir / FILE_NAMES["vision"]).correction
    if correction is None:
        return []
    paths = list(episode_files(episodes).values())[:_FRAMES]
    videos = [read_episode(path).arrays["pixels"] for path in paths]
    raw = np.stack([video[len(video) // 5] for video in videos])
    corrected = np.uint8(recoloured(correction.colour, warped(correction.warp, raw)))
    picture = media.png(media.sheet(np.concatenate([raw, corrected]), len(raw)))
    return [Section("The correction", "Real frames, and below them as corrected.", png=picture)]
