"""A whole adaptation run: check the inputs, claim a folder, learn and write the report."""

import dataclasses
import time
from pathlib import Path

from ..agents.policy import NeuralPolicy
from ..agents.policy_file import FILE_NAMES, load_policy, run_folder, save_policy
from ..core.errors import UserError
from ..core.files import write_atomically
from ..core.settings import to_toml
from ..replay.episodes import episode_files
from . import run_dir as files
from .adapt_config import AdaptConfig, Sources
from .adapt_report import write_adaptation_report
from .labels import labels_path
from .live import Live, robot_node
from .stage2 import Stage2
from .survey import survey
from .training import run_job
from .verdict import Verdict, read_verdict


def adapt(
    config: AdaptConfig, source: str, real: Path | Live, run_dir: Path, started: float | None = None
) -> Verdict:
    """`source` is a run's folder or `pretrained:stack`. Time counts as in `train`."""
    started, (policy, teacher) = started or time.time(), load_source(source)
    runtime = config.training(policy.description.training["settings"]).runtime or "single"
    config = dataclasses.replace(config, runtime=runtime)
    files.check_free(run_dir)
    if isinstance(real, Live):
        real.check(policy)
        folder = run_dir / files.EPISODES
        sources = Sources(str(folder.resolve()) * (runtime == "single"), real.episodes)
    else:
        survey(real, policy.description)
        folder, sources = real, Sources(str(real.resolve()))
    if config.method == "oracle":
        _check_labels(real)
    with files.claim(run_dir):
        # Copies, so that nothing depends on the source run from here on.
        (run_dir / files.SOURCE).mkdir()
        for each in (policy, teacher):
            save_policy(each, run_dir / files.SOURCE / FILE_NAMES[each.description.kind])
        save_policy(teacher, run_dir / FILE_NAMES["state"])
        write_atomically(run_dir / files.CONFIG, to_toml(config).encode())
        write_atomically(run_dir / files.SOURCES, to_toml(sources).encode())
        job = Stage2(run_dir, started)
        if isinstance(real, Live):
            with robot_node(real, run_dir, policy.description, config) as tend:
                run_job(job, runtime, tend, bar=not real.is_real)
        else:
            run_job(job, runtime)
        write_adaptation_report(run_dir, folder)
    return read_verdict(run_dir)


def load_source(source: str) -> tuple[NeuralPolicy, NeuralPolicy]:
    """A run's vision policy, and its teacher with the critic."""
    folder = source_folder(source)
    for name in FILE_NAMES.values():
        if not (folder / name).is_file():
            raise UserError(
                f"There is no {name} in {folder}. --from takes the folder of a run that trained"
                " both agents, or pretrained:stack."
            )
    policy, teacher = (load_policy(folder / FILE_NAMES[role]) for role in ("vision", "state"))
    ours, theirs = policy.description, teacher.description
    if (ours.kind, ours.spec, ours.network) != ("vision", theirs.spec, theirs.network) or not (
        teacher.critic and "settings" in ours.training
    ):
        raise UserError(f"The policy and the teacher in {folder} are not from one training run.")
    return policy, teacher


def source_folder(source: str) -> Path:
    """A run's policy file stands for its folder."""
    folder = run_folder(source)
    return folder.parent if folder.name == FILE_NAMES["vision"] else folder


def _check_labels(real: Path | Live) -> None:
    paths = [] if isinstance(real, Live) else list(episode_files(real).values())
    if not paths or not all(labels_path(path).is_file() for path in paths):
        raise UserError("The oracle needs a stand-in's labels, which only `compare` collects.")
