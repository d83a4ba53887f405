"""Films a policy in simulation."""

from pathlib import Path

from ..core.spec import Policy
from ..envs import rollout
from ..envs.config import EnvConfig
from ..reports import media

_EPISODES, _COLUMNS = 4, 2


def save_video(path: Path, env: EnvConfig, policy: Policy, episodes: int, seed: int) -> None:
    """The first few of the episodes that `rollout.evaluate` scores, side by side."""
    steps = rollout.film(env, policy, min(episodes, _EPISODES), seed)
    media.write_video(path, (media.sheet(step, _COLUMNS) for step in steps), env.cell.control_hz)
