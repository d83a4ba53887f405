"""A trained network as a `Policy`."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from ..core.errors import UserError
from ..core.spec import Observation, Spec
from ..losses.mpo import Gaussian
from .config import NetworkConfig, Role
from .networks import KEYS, Inputs, Networks, Params


@dataclasses.dataclass(frozen=True)
class Description:
    """What a policy is, and where it came from."""

    kind: Role
    spec: Spec
    network: NetworkConfig
    task: str
    cell: dict[str, Any]
    training: dict[str, Any] = dataclasses.field(default_factory=dict)
    """For people: the steps that it took, and the run's settings."""


class NeuralPolicy:
    """Takes the mean action. `critic` is kept for further training and plays no part in acting."""

    def __init__(self, description: Description, params: Params, critic: Params = None) -> None:
        self.description, self.params, self.critic = description, params, critic
        self.networks = Networks(description.spec, description.network)

    @property
    def keys(self) -> tuple[str, ...]:
        return KEYS[self.description.kind]

    def reset(self) -> None:
        """It has no memory."""

    def __call__(self, observation: Observation) -> np.ndarray:
        return np.clip(self.distribution(observation)[0], -1, 1)

    def distribution(self, observation: Observation) -> tuple[np.ndarray, np.ndarray]:
        """The action's mean and standard deviation."""
        inputs, batch = self._checked(observation)
        mean, stddev = _act(self.networks, self.description.kind, self.params, inputs)
        return np.asarray(mean).reshape(*batch, -1), np.asarray(stddev).reshape(*batch, -1)

    def _checked(self, observation: Observation) -> tuple[Inputs, tuple[int, ...]]:
        """The inputs with one batch axis, and the leading shape that they came with."""
        spec, inputs, batch = self.description.spec, {}, None
        for key in self.keys:
            if key not in observation:
                raise UserError(
                    f"This {self.description.kind} policy reads {key!r}, but the observation has"
                    f" only {', '.join(observation)}."
                )
            value, shape = np.asarray(observation[key]), spec.shapes[key]
            batch = value.shape[: -len(shape)] if batch is None else batch
            if value.shape != batch + shape:
                raise UserError(
                    f"This policy was trained on {key!r} of shape {shape}, for the task"
                    f" {self.description.task!r}, but was given {value.shape}."
                )
            if key == "pixels" and value.dtype != np.uint8:
                raise UserError(f"'pixels' must be uint8, from 0 to 255; got {value.dtype}.")
            inputs[key] = value.reshape(-1, *shape).astype(spec.dtypes[key], copy=False)
        return inputs, batch or ()


@functools.partial(jax.jit, static_argnums=(0, 1))
def _act(networks: Networks, role: Role, params: Params, observation: Inputs) -> Gaussian:
    return networks.policy(role, params, observation).action
