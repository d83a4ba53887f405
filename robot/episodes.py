"""The episode loop, the same for a real arm and a stand-in."""

import collections
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ..core.settings import to_data
from ..core.spec import Policy
from ..envs.config import EnvConfig
from ..envs.draws import Draws, Stream
from ..envs.observations import build_spec
from ..replay.episodes import Episode, EpisodeInfo, layout
from .station import Station


class Scorer(Protocol):
    def watch(self) -> None:
        """Called after each step. It must be quick."""
        ...

    def verdict(self) -> tuple[bool, bool]:
        """Success at any moment and strict success, of the steps watched since the last verdict."""
        ...


class Rig(NamedTuple):
    """A cell that is ready to run episodes of one task."""

    kind: str
    env: EnvConfig
    station: Station
    reset: Callable[[Draws], None]
    scorer: Scorer


def run_episode(
    rig: Rig, policy: Policy, policy_sha256: str = "", watch: Callable[[], None] = lambda: None
) -> Episode:
    """Runs from wherever the arm is, and leaves it holding still."""
    station, rows = rig.station, collections.defaultdict(list)

    def observe() -> dict[str, np.ndarray]:
        now_s = station.now()
        observation = station.observe()
        frame_age_s = max(now_s - min(station.reading.frame_times_s), 0)
        for key, value in (observation | {"time_s": now_s, "frame_age_s": frame_age_s}).items():
            rows[key].append(value)
        return observation

    policy.reset()
    started_unix_s, observation = time.time(), observe()
    while len(rows["action"]) < rig.env.episode_steps:
        rows["action"].append(station.act(policy(observation)))
        rows["latency_s"].append(station.now() - rows["time_s"][-1])
        station.wait()
        observation = observe()
        watch()
        if station.servo.pressed:
            break
    pressed = station.servo.pressed
    station.hold()
    info = EpisodeInfo(
        spec=build_spec(rig.env),
        task=rig.env.task,
        robot=rig.kind,
        cell=to_data(rig.env.cell),
        policy_sha256=policy_sha256,
        started_unix_s=started_unix_s,
        steps=len(rows["action"]),
        ending="force limit" if pressed else "time limit",
    )
    arrays = {key: np.array(rows[key], dtype) for key, (_, dtype) in layout(info).items()}
    arrays["time_s"] -= arrays["time_s"][0]
    if pressed:
        station.retreat()
    return Episode(info, arrays)


def run_trial(rig: Rig, policy: Policy, seed: int, index: int) -> tuple[Episode, tuple[bool, bool]]:
    """One evaluation episode and its verdict. On a stand-in it starts as it does in simulation."""
    rig.reset(Draws.for_episodes(Stream.EVALUATION, seed, [index]))
    return run_episode(rig, policy, watch=rig.scorer.watch), rig.scorer.verdict()
