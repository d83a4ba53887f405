"""Score a policy in simulation, on episodes that no training uses."""

import dataclasses
import json
import sys
from pathlib import Path

import tyro

from ...core.machine import core_count
from ...core.settings import check_range, from_data
from ...core.spec import Policy
from ...envs.config import EnvConfig


@dataclasses.dataclass(frozen=True)
class Arguments:
    policy: tyro.conf.Positional[str]
    """A policy file, pretrained:stack, or expert for the scripted expert."""
    task: str | None = None
    """stack or lift. By default, the task that the policy learned."""
    episodes: int = 200
    """How many to run."""
    seed: int = 0
    """Chooses the episodes."""
    video: Path | None = None
    """Film the first four episodes to this .mp4, .mov, .mkv or .gif file."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object."""

    def __post_init__(self) -> None:
        check_range(self, 1, 1_000_000, "episodes")
        check_range(self, 0, 2**63 - 1, "seed")


def main(argv: list[str]) -> None:
    # A bare --video takes a default name.
    if "--video" in argv and (argv[argv.index("--video") + 1 :] or ["--"])[0].startswith("--"):
        argv.insert(argv.index("--video") + 1, "video.mp4")
    arguments = tyro.cli(Arguments, args=argv, prog="sim2arm evaluate", description=__doc__)

    from ...envs import rollout
    from ...reports.media import check_video_path
    from ...reports.scores import score
    from ..filming import save_video

    if arguments.video:
        check_video_path(arguments.video)
    policy, env = _load(arguments)
    episodes, seed = arguments.episodes, arguments.seed
    result = score(rollout.evaluate(env, policy, episodes, seed, threads=core_count()))
    print(json.dumps(dataclasses.asdict(result)) if arguments.json else f"{env.task}: {result}")
    if arguments.video:
        arguments.video.parent.mkdir(parents=True, exist_ok=True)
        save_video(arguments.video, env, policy, episodes, seed)
        print(f"Video: {arguments.video}", file=sys.stderr)


def _load(arguments: Arguments) -> tuple[Policy, EnvConfig]:
    """The policy, and the cell that it was trained for, with the benchmark's randomization."""
    from ...agents import load_policy
    from ...envs.rollout import ScriptedExpert

    if arguments.policy == "expert":
        return ScriptedExpert(), EnvConfig(task=arguments.task or EnvConfig.task)
    policy = load_policy(arguments.policy)
    settings = {"task": arguments.task or policy.description.task, "cell": policy.description.cell}
    return policy, from_data(EnvConfig(), settings)
