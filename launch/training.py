"""A whole training run: claim a folder, learn, score the result and write the report."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..agents.policy_file import FILE_NAMES, load_policy
from ..core.files import write_atomically
from ..core.machine import core_count
from ..core.settings import to_toml
from ..envs import rollout
from ..envs.arm import SAWYER
from ..envs.controller import Controller
from ..reports import media
from ..reports.curves import TRAINING_PANELS, curves_svg
from ..reports.metrics import MetricsLog, read_metrics
from ..reports.page import Report, Section, score_table, write_report
from ..reports.progress import ProgressDisplay
from ..reports.scores import Score, score
from . import run_dir as files
from .evaluating import save_video
from .runtimes import distributed, single
from .runtimes.job import Job, Record
from .stage1 import Stage1
from .train_config import TrainConfig

_RUNTIMES = {"launchpad": distributed.run, "single": single.run}
_SHEET_SCENES, _SHEET_COLUMNS = 24, 6


def train(config: TrainConfig, run_dir: Path, started: float | None = None) -> dict[str, Score]:
    """Returns each agent's score. Time counts from `started`, a `time.time()`, or from now."""
    config, started = config.resolved(), started or time.time()
    Controller(SAWYER, config.cell).check_workspace()
    with files.claim(run_dir):
        write_atomically(run_dir / files.CONFIG, to_toml(config).encode())
        run_job(Stage1(run_dir, started), config.runtime or "single")
        scores = _score(config, run_dir)
        write_training_report(config, run_dir, scores)
        return scores


def run_job(
    job: Job, runtime: str, tend: Callable[[], None] = lambda: None, bar: bool = True
) -> None:
    """Runs it with the progress display and the logs attached, and calls `tend` at each record."""
    metrics = MetricsLog(job.run_dir / files.METRICS, job.run_dir / files.TENSORBOARD)
    with contextlib.closing(metrics), contextlib.closing(ProgressDisplay(bar)) as display:

        def log(record: Record) -> None:
            if record:
                row = {"seconds": time.time() - job.started, **record}
                metrics.write(row)
                display.update(row)
                tend()

        _RUNTIMES[runtime](job, log)


def _score(config: TrainConfig, run_dir: Path) -> dict[str, Score]:
    episodes, roles = config.evaluation.final_episodes, config.agent.roles[::-1]
    policies = {role: load_policy(run_dir / FILE_NAMES[role]) for role in roles}
    scores = {
        role: score(rollout.evaluate(config, policy, episodes, threads=core_count()))
        for role, policy in policies.items()
    }
    save_video(run_dir / files.VIDEO, config, policies[roles[0]], episodes, seed=0)
    return scores


def write_training_report(
    config: TrainConfig, run_dir: Path, scores: dict[str, Score], first: Sequence[Section] = ()
) -> None:
    rows = read_metrics(run_dir / files.METRICS)
    last = [row for row in rows if "progress" in row][-1]
    scenes = media.png(media.sheet(rollout.first_frames(config, _SHEET_SCENES), _SHEET_COLUMNS))
    video = (run_dir / files.VIDEO).read_bytes()
    report = Report(
        title=f"sim2arm: {config.task}, {run_dir.resolve().name}",
        summary=(
            f"Trained for {last['seconds'] / 60:.1f} minutes and {last['steps']:,.0f} steps"
            f" on {core_count()} cores, in the {config.runtime} runtime, from seed {config.seed}."
        ),
        sections=[
            *first,
            Section(
                "Success in simulation",
                "Strict success means that the task stands finished at the last step. All of these"
                " are simulated episodes, on seeds that training never used.",
                score_table({f"{role} agent": result for role, result in scores.items()}),
                {"The first of them, drawn larger than the policy sees them": video},
            ),
            Section("Learning curves", svg=curves_svg(rows, TRAINING_PANELS)),
            Section("Randomized scenes", "Some starts, as the policy sees them.", png=scenes),
        ],
        settings=to_toml(config),
    )
    write_report(run_dir / files.REPORT, report)
