"""Stage 2 as a job: stage 1's, with a table of real episodes and another learner."""

import time
from collections.abc import Iterator
from pathlib import Path

from ..agents.adaptation.batches import AdaptationBatcher
from ..agents.adaptation.faults import fault
from ..agents.adaptation.learner import AdaptationLearner
from ..agents.adaptation.methods import METHODS
from ..agents.adaptation.real_data import MIN_EPISODES
from ..agents.adaptation.updates import AdaptationUpdater
from ..agents.config import Role
from ..agents.policy import Description
from ..agents.policy_file import FILE_NAMES, load_policy
from ..core.errors import RunError
from ..core.settings import read_toml
from ..envs.observations import build_spec
from ..replay import real
from ..replay.episodes import read_episode
from ..replay.feeder import Feeder
from ..replay.tables import Replay, Table, Weights
from . import run_dir as files
from .adapt_config import AdaptConfig, Sources
from .labels import read_labelled
from .referee import Referee
from .runtimes.job import Record
from .stage1 import Stage1
from .train_config import TrainConfig

_CHECKS = 3
_WAIT_S = 0.5
# Some of a robot's episodes may be too short to count.
_LIVE_SHARE = 0.9


class Stage2(Stage1):
    def __init__(self, run_dir: Path, started: float) -> None:
        self._adaptation = read_toml(AdaptConfig(), run_dir / files.CONFIG)
        self._sources = read_toml(Sources(), run_dir / files.SOURCES)
        self._source = load_policy(run_dir / files.SOURCE / FILE_NAMES["vision"])
        super().__init__(run_dir, started)
        self.evaluates = self._adaptation.end_to_end
        self._labelled = self._adaptation.method == "oracle"

    def _read_config(self) -> TrainConfig:
        settings = self._source.description.training["settings"]
        return self._adaptation.training(settings, live=self._sources.live_episodes > 0)

    def tables(self) -> list[Table]:
        spec, capacity = build_spec(self._config), self._adaptation.cache_blocks
        return [*super().tables(), real.real_table(spec, capacity, self._labelled)]

    def weight_names(self) -> tuple[str, ...]:
        return (*super().weight_names(), real.SERVER_ID, real.ROBOT_WEIGHTS)

    def learn(self, replay: Replay, weights: Weights) -> Iterator[Record]:
        weights.publish(real.SERVER_ID, real.new_server_id())
        learner, feeder = self._learner(replay, weights), self._feeder(replay)
        self._demonstrate(replay)
        yield {}
        referee = Referee(
            self.run_dir, self._source, self._config, self._adaptation, learner, weights
        )
        steps, first, checked = 0, self._progress(0), 0
        # Starting up may have used much of a short run's time. Each phase shares what is left.
        share = 0.0
        while checked < _CHECKS:
            if feeder:
                feeder.step()
            if learner.adapted(share) >= 0 and not learner.batcher.real.is_ready():
                yield self._wait(steps, share)
                continue
            learner.step(steps, share)
            steps, progress = self._advance(learner, replay)
            share = self._paced((progress - first) / (1 - first) if first < 1 else 1, learner)
            if learner.adapted_rounds and int(_CHECKS * learner.adapted(share)) > checked:
                checked = int(_CHECKS * learner.adapted(share))
                yield {"steps": steps, **referee.consider(steps)}
            yield self._record(learner, steps, share)
        referee.finish()

    def _learner(self, replay: Replay, weights: Weights) -> AdaptationLearner:
        config, method = self._config, METHODS[self._adaptation.method](self._adaptation)
        updater = AdaptationUpdater(self._objectives(), method)
        teacher = load_policy(self.run_dir / files.SOURCE / FILE_NAMES["state"])
        state = updater.start(
            self.seed, self._source.params, {"policy": teacher.params, "critic": teacher.critic}
        )
        batcher = AdaptationBatcher(config, config.agent, replay, self.seed, method)
        descriptions: dict[Role, Description] = {
            "vision": self._source.description,
            "state": teacher.description,
        }
        return AdaptationLearner(updater, batcher, weights, descriptions, state, config.cell)

    def _feeder(self, replay: Replay) -> Feeder | None:
        if not self._sources.episodes:
            return None
        return Feeder(
            Path(self._sources.episodes),
            replay,
            self._adaptation.cache_blocks,
            lambda episode: fault(episode) is None,
            self.seed,
            read_labelled if self._labelled else read_episode,
        )

    def _wait(self, steps: int, share: float) -> Record:
        if self._sources.live_episodes:
            if self._config.minutes and time.time() - self.started > 60 * self._config.minutes:
                raise RunError(
                    f"Time ran out before the robot had sent {MIN_EPISODES} episodes. Raise"
                    " --minutes, or leave it out."
                )
            time.sleep(_WAIT_S)
        return {"steps": steps, "progress": share} if self._is_due() else {}

    def _paced(self, share: float, learner: AdaptationLearner) -> float:
        """With no time limit, the policy's updates are spread over the robot's episodes."""
        expected = _LIVE_SHARE * self._sources.live_episodes
        if self._config.minutes or not expected or (self.run_dir / files.COLLECTED).exists():
            return share
        start = learner.locator_share
        return min(share, start + (1 - start) * learner.batcher.real.episodes / expected, 0.99)
