"""The robot's node beside an adaptation run.

It is `collect` in a process of its own, so that learning can never hold up its control loop.
"""

import contextlib
import dataclasses
import os
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from ..agents.adaptation.real_data import MIN_EPISODES
from ..agents.policy import Description, NeuralPolicy
from ..agents.policy_file import FILE_NAMES
from ..core.errors import RunError, UserError
from ..core.processes import PARENT_VARIABLE, give_way_to
from ..core.settings import check_range
from ..replay.episodes import episode_files
from ..robot.config import Motion, RealConfig, load_robot_config
from . import run_dir as files
from .adapt_config import AdaptConfig
from .robot_policy import check_fits
from .survey import MAX_EPISODES, survey

# A fault in the cameras or the arm should stop the run this early.
_FIRST_SURVEY_EPISODES = 10
_STOP_S = 20
# Left to itself, a stand-in would be done before any new weights came.
_STAND_IN_MINUTES = 3.0


@dataclasses.dataclass(frozen=True)
class Live:
    robot: str
    episodes: int = 180
    motion: Motion = dataclasses.field(default_factory=Motion)
    take_weights: bool = False

    def __post_init__(self) -> None:
        check_range(self, MIN_EPISODES, MAX_EPISODES, "episodes")

    @property
    def is_real(self) -> bool:
        """A real cell keeps time by the clock, and asks its operator questions."""
        return isinstance(load_robot_config(self.robot), RealConfig)

    def check(self, policy: NeuralPolicy) -> None:
        check_fits(policy, "The source policy", load_robot_config(self.robot).cell)


@contextlib.contextmanager
def robot_node(
    live: Live, run_dir: Path, policy: Description, config: AdaptConfig
) -> Iterator[Callable[[], None]]:
    """Yields a call that starts the node once it can, and raises if it or its data has failed."""
    node = _Node(live, run_dir, policy, config)
    try:
        yield node.tend
    finally:
        node.stop()


class _Node:
    def __init__(self, live: Live, run_dir: Path, policy: Description, config: AdaptConfig) -> None:
        streams, self._minutes = config.runtime == "launchpad", config.minutes or _STAND_IN_MINUTES
        self._live, self._run_dir, self._policy, self._streams = live, run_dir, policy, streams
        self._folder, self._log = run_dir / files.EPISODES, run_dir / files.LOGS / "robot"
        self._process: subprocess.Popen[bytes] | None = None
        self._surveyed = False
        for folder in (self._folder, self._log.parent):
            folder.mkdir()
        if streams:
            (run_dir / files.KEY).touch(0o600)
            (run_dir / files.KEY).write_text(secrets.token_hex(32))
        else:
            self._start()

    def tend(self) -> None:
        process = self._process or self._start()
        if (self._run_dir / files.COLLECTED).exists():
            return
        if status := process.poll():
            said = self._log.read_text(errors="replace").splitlines()[-5:]
            failure = UserError if status == 2 else RunError
            raise failure("\n".join([f"The robot's node exited with {status}.", *said]))
        enough = not self._surveyed and len(episode_files(self._folder)) >= _FIRST_SURVEY_EPISODES
        if status == 0 or enough:
            self._surveyed = True
            survey(self._folder, self._policy)
        if status == 0:
            (self._run_dir / files.COLLECTED).touch()

    def stop(self) -> None:
        """`collect` stops the arm on SIGTERM."""
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(_STOP_S)
            except subprocess.TimeoutExpired:
                self._process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        live, run_dir = self._live, self._run_dir
        flags = {"robot": live.robot, "episodes": live.episodes, "out": self._folder}
        if not live.is_real:
            flags["period-s"] = 60 * self._minutes / live.episodes
        if self._streams:
            flags |= {
                "replay": (run_dir / files.ADDRESS).read_text(),
                "key-file": run_dir / files.KEY,
            }
        else:
            flags |= {"follow": run_dir / FILE_NAMES["vision"]}
        switches = {
            "take-weights": live.take_weights,
            "slow": live.motion.slow,
            "yes": live.motion.yes,
        }
        command = [sys.executable, Path(__file__).with_name("robot_actor.py")]
        command += [(run_dir / files.SOURCE / FILE_NAMES["vision"]).resolve()]
        command += [f"--{name}={value}" for name, value in flags.items()]
        command += [f"--{name}" for name, on in switches.items() if on]
        with self._log.open("w") as log:
            output = None if live.is_real else log
            self._process = subprocess.Popen(
                command,
                env=os.environ | {"JAX_PLATFORMS": "cpu", PARENT_VARIABLE: str(os.getpid())},
                stdout=output,
                stderr=output,
            )
        if live.is_real:
            give_way_to(self._process.pid)
        return self._process
