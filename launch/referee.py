"""Checks an adapting policy without labels, and lets out only the best one so far."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from ..agents.adaptation.checks import PROBE_SEQUENCES, Candidate, Check, held_out_sequences
from ..agents.adaptation.choice import choose, collapsed
from ..agents.adaptation.config import SEQUENCE_STEPS
from ..agents.adaptation.learner import AdaptationLearner
from ..agents.adaptation.methods import Draw
from ..agents.policy import NeuralPolicy
from ..agents.policy_file import FILE_NAMES, load_policy, save_policy
from ..core.files import write_atomically
from ..core.settings import to_data
from ..envs.config import EnvConfig
from ..replay import real
from ..replay.blocks import joined
from ..replay.tables import Weights
from . import run_dir as files
from .adapt_config import AdaptConfig
from .adapt_report import write_correction_picture
from .runtimes.job import Record
from .verdict import CameraFinding, Row, Verdict


class Referee:
    def __init__(
        self,
        run_dir: Path,
        source: NeuralPolicy,
        env: EnvConfig,
        config: AdaptConfig,
        learner: AdaptationLearner,
        weights: Weights,
        key: bytes | None,
    ) -> None:
        self._run_dir, self._source, self._env, self._config = run_dir, source, env, config
        self._learner, self._weights, self._key = learner, weights, key
        # The steps of each policy that has been entered. The source's are 0.
        self._entered = [0]
        self._candidates: dict[int, Candidate] = {}
        self._checks: dict[tuple[int, int], Check] = {}
        self._chosen, self._probe = 0, {}

    def consider(self, steps: int) -> Record:
        """Saves and checks the learner's policy as it is now."""
        steps, batcher = max(steps, self._entered[-1] + 1), self._learner.batcher
        if not self._candidates:
            blocks, draw = joined(list(batcher.sample().values())), Draw(False, 0, SEQUENCE_STEPS)
            self._probe = batcher.simulated(blocks, (PROBE_SEQUENCES,), draw)
        self._save_checkpoint(steps)
        self._entered.append(steps)
        checks = self._check_all()
        chosen = list(checks)[choose(list(checks.values()), self._config.check_episodes)]
        if chosen != self._chosen:
            self._release(chosen)
        self._write_verdict(checks)
        write_correction_picture(self._run_dir, self._policy(chosen), batcher.real.held_out())
        self._learner.recalibrate()
        values = checks[steps]._asdict()
        return {"vision/strict_success": values.pop("simulated_success")} | {
            f"real/{name}": value for name, value in values.items()
        }

    def finish(self) -> None:
        """If nothing beat the source, that is the result."""
        if not self._chosen:
            save_policy(self._source, self._run_dir / FILE_NAMES["vision"])

    def save(self) -> dict[str, Any]:
        return {"entered": self._entered, "chosen": self._chosen}

    def restore(self, values: Mapping[str, Any]) -> None:
        """The policies are on disk, and are checked again along with the next."""
        self._entered = list(values["entered"])
        if values["chosen"]:
            self._release(values["chosen"])

    def _path(self, steps: int) -> Path:
        return self._run_dir / files.CHECKPOINTS / f"{steps:09d}" / FILE_NAMES["vision"]

    def _policy(self, steps: int) -> NeuralPolicy:
        return load_policy(self._path(steps)) if steps else self._source

    def _save_checkpoint(self, steps: int) -> None:
        self._path(steps).parent.mkdir(parents=True, exist_ok=True)
        adaptation = {"steps": steps, "settings": to_data(self._config)}
        training = self._source.description.training | {"adaptation": adaptation}
        policies = {policy.description.kind: policy for policy in self._learner.policies(training)}
        save_policy(policies["vision"], self._path(steps))

    def _check_all(self) -> dict[int, Check]:
        """All on the same episodes, so again whenever more have been held out."""
        locator, batcher = self._learner.locator, self._learner.batcher
        blocks = batcher.real.held_out()
        sequences, size = held_out_sequences(blocks), len(blocks["present"])
        if locator and batcher.calibration:
            sequences["sightings"] = locator.sight(
                sequences["pixels"], batcher.calibration.background
            )
        for steps in self._entered:
            if steps not in self._candidates:
                policy, episodes = self._policy(steps), self._config.check_episodes
                self._candidates[steps] = Candidate(policy, self._env, episodes, self._probe)
            if (steps, size) not in self._checks:
                self._checks[steps, size] = self._candidates[steps].check(sequences)
        return {steps: self._checks[steps, size] for steps in self._entered}

    def _release(self, chosen: int) -> None:
        self._chosen, path = chosen, self._run_dir / FILE_NAMES["vision"]
        save_policy(self._policy(chosen), path)
        if self._key:
            signed = real.sign(path.read_bytes(), self._entered[-1], self._key)
            self._weights.publish(real.ROBOT_WEIGHTS, signed)

    def _write_verdict(self, checks: dict[int, Check]) -> None:
        calibration, cameras = self._learner.batcher.calibration, []
        if calibration:
            findings = calibration.found, calibration.agreement, *calibration.moves()
            cameras = [CameraFinding(*finding) for finding in zip(*findings, strict=True)]
        rows = [
            Row(steps, *check, collapsed(checks[0], check, self._config.check_episodes))
            for steps, check in checks.items()
        ]
        verdict = Verdict(rows, self._chosen, self._learner.batcher.real.episodes, cameras)
        write_atomically(self._run_dir / files.CHECKS, msgspec.json.encode(verdict))
