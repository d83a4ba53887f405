"""Work with a folder of episodes: `sim2arm data info DIR`."""

import collections
import dataclasses
import json
from pathlib import Path

import tyro

from ...replay import episodes
from . import Flag


@dataclasses.dataclass(frozen=True)
class Info:
    """Count a folder's episodes and steps."""

    folder: tyro.conf.Positional[Path]
    verify: Flag = False
    """Also read every episode whole, and check its hash."""
    json: Flag = False
    """Print one JSON object."""


def main(argv: list[str]) -> None:
    arguments = tyro.extras.subcommand_cli_from_dict(
        {"info": Info}, args=argv, prog="sim2arm data", description=__doc__
    )
    count, steps, seconds, endings, policies = 0, 0, 0.0, collections.Counter(), set()
    for path in episodes.episode_files(arguments.folder).values():
        info = episodes.read_episode(path).info if arguments.verify else episodes.read_info(path)
        count, steps, seconds = (
            count + 1,
            steps + info.steps,
            seconds + info.steps / info.spec.control_hz,
        )
        endings[info.ending] += 1
        policies.add(info.policy_sha256)
    facts = {
        "episodes": count,
        "steps": steps,
        "robot_minutes": round(seconds / 60, 2),
        "policies": len(policies),
        "endings": dict(endings),
    }
    print(json.dumps(facts) if arguments.json else "\n".join(f"{k}: {v}" for k, v in facts.items()))
