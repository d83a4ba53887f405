"""One simulation as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..core.spec import ACTION_SIZE
from .config import EnvConfig
from .dm_view import Environment
from .task_files import use_task

# Gymnasium wants finite bounds. No float in an observation comes near this one.
_BOUND = 100.0


class GymEnvironment(gymnasium.Env):
    """`info` holds `success` (at any step so far) and `is_success` (strict, were this the end)."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012

    def __init__(
        self, render_mode: str | None = None, task: str = "stack", **settings: Any
    ) -> None:
        config = EnvConfig(task=use_task(task), **settings)
        self._environment = Environment(config)
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": config.cell.control_hz}
        self.action_space = spaces.Box(-1, 1, (ACTION_SIZE,), np.float32)
        self.observation_space = spaces.Dict(
            {
                key: spaces.Box(0, 255, shape, np.uint8)
                if key == "pixels"
                else spaces.Box(-_BOUND, _BOUND, shape, np.float32)
                for key, shape in self._environment.simulation.spec.shapes.items()
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, bool]]:
        super().reset(seed=seed)
        self._environment.generator, self._success = self.np_random, False
        return self._environment.reset().observation, self._info()

    def step(
        self, action: np.ndarray
    ) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, bool]]:
        if self._environment.simulation.truncated:
            raise gymnasium.error.ResetNeeded("The episode is over. Call reset().")
        step = self._environment.step(action)
        return step.observation, step.reward, False, step.last(), self._info()

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            return np.hstack(self._environment.simulation.observe(["pixels"])["pixels"][0])
        return None

    def _info(self) -> dict[str, bool]:
        task, world = self._environment.simulation.task, self._environment.simulation.world
        self._success |= bool(task.achieved(world)[0])
        return {"success": self._success, "is_success": bool(task.finished(world)[0])}
