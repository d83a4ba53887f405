"""What can be known of a policy in the real cell without labels, and the choice that follows."""

import functools
from typing import Any, NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ...core.machine import core_count
from ...core.spec import OFFSET_UNIT_M
from ...envs import cameras, rollout
from ...envs.config import EnvConfig
from ...envs.draws import Stream
from ...losses.alignment import drift_loss
from ...losses.contrastive import cfd_loss
from ...replay.blocks import Blocks, draw_sequences
from .. import compiling
from ..batches import Rows
from ..networks import Params
from ..policy import NeuralPolicy
from .config import SEQUENCE_STEPS
from .methods import PAIR_STRIDE, Dynamics

_GROUPS, _GROUP_SEQUENCES, _PROBE_UPDATES = 24, 4, 240
PROBE_SEQUENCES = _GROUPS * _GROUP_SEQUENCES
_ADAM = optax.adam(optax.cosine_decay_schedule(0.003, _PROBE_UPDATES))
_RIDGE = 300.0


class Check(NamedTuple):
    simulated_success: float
    cfd_accuracy: float
    proprio_error_mm: float
    drift_mm: float


class Candidate:
    """A policy, with probes fitted to its latents in simulation. They start alike for all."""

    def __init__(self, policy: NeuralPolicy, env: EnvConfig, episodes: int, probe: Rows) -> None:
        self.policy, plain = policy, policy.for_simulation()
        outcomes = rollout.evaluate(env, plain, episodes, 0, Stream.MONITORING, core_count())
        self.simulated_success = float(outcomes.strict_success.mean())
        latent = _perceived(plain, probe)[0]
        self._dynamics = _fit_dynamics(latent, _grouped(probe["action"]))
        inputs, tool = _with_ones(latent), probe["proprio"][..., :3].reshape(-1, 3)
        ridge = _RIDGE * np.diag(np.arange(inputs.shape[1]) > 0)
        self._tool = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ tool)

    def check(self, real: Rows) -> Check:
        """The tool's place is read by the locator if `real` has its `sightings`, or by a probe."""
        latent, offsets = _perceived(self.policy, real)
        tool = real["proprio"][..., :3]
        if "sightings" in real:
            error = self._sighting_errors_m(real)
        else:
            error = np.linalg.norm(_with_ones(latent) @ self._tool - tool.reshape(-1, 3), axis=1)
        offsets = jnp.reshape(offsets, (-1, *offsets.shape[2:]))
        drift = drift_loss(offsets[:, ::PAIR_STRIDE], tool[:, ::PAIR_STRIDE] / OFFSET_UNIT_M)
        return Check(
            self.simulated_success,
            float(_accuracy(self._dynamics, latent, _grouped(real["action"]))),
            1000 * float(np.median(error)),
            1000 * OFFSET_UNIT_M * float(drift),
        )

    def _sighting_errors_m(self, real: Rows) -> np.ndarray:
        """How far each sighting's ray, in the frame that the network is given, misses the tool."""
        tool, poses, sighted = (
            real["proprio"][..., None, :3],
            real["camera_pose"],
            real["sightings"],
        )
        if correction := self.policy.correction:
            rays = np.linalg.solve(correction.warp, np.insert(sighted, 2, 1, axis=-1)[..., None])
            sighted = rays[..., :2, 0] / rays[..., 2:, 0]
        fovs_deg = self.policy.description.spec.camera_fovs_deg
        expected = cameras.project(tool, poses, fovs_deg)
        scale = np.linalg.norm(tool - poses[..., :3], axis=-1) * np.tan(np.radians(fovs_deg) / 2)
        errors = scale * np.linalg.norm(sighted - expected, axis=-1)
        return errors[cameras.in_view(expected)] if cameras.in_view(expected).any() else errors


def held_out_sequences(blocks: Blocks) -> Rows:
    rows = draw_sequences(blocks, (PROBE_SEQUENCES,), SEQUENCE_STEPS, 1, np.random.default_rng(0))
    return {key: array[rows] for key, array in blocks.items() if array.ndim > 1}


def _perceived(policy: NeuralPolicy, sequences: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Latents and objects' offsets, with leading axes [groups, sequences, time]."""
    groups = {key: _grouped(sequences[key]) for key in policy.keys}
    outputs = [policy.output({k: v[index] for k, v in groups.items()}) for index in range(_GROUPS)]
    offsets: Any = [output.offsets for output in outputs]
    return np.stack([policy.networks.latent(output) for output in outputs]), np.stack(offsets)


def _grouped(array: np.ndarray) -> np.ndarray:
    return array.reshape(_GROUPS, _GROUP_SEQUENCES, *array.shape[1:])


def _with_ones(latent: np.ndarray) -> np.ndarray:
    return np.insert(latent.reshape(-1, latent.shape[-1]).astype(float), 0, 1, axis=1)


@hk.without_apply_rng
@hk.transform
def _probe(latent: Array, action: Array) -> tuple[Array, dict[str, Array]]:
    return cfd_loss(Dynamics()(latent, action), latent)


@functools.partial(jax.jit, compiler_options=compiling.UPDATES)
def _fit_dynamics(latent: Array, action: Array) -> Params:
    def step(index: int, state: Any) -> Any:
        group = index % _GROUPS
        grads, _ = jax.grad(_probe.apply, has_aux=True)(state[0], latent[group], action[group])
        updates, optimizer = _ADAM.update(grads, state[1])
        return optax.apply_updates(state[0], updates), optimizer

    params = _probe.init(jax.random.key(0, impl="rbg"), latent[0], action[0])
    return jax.lax.fori_loop(0, _PROBE_UPDATES, step, (params, _ADAM.init(params)))[0]


@jax.jit
def _accuracy(params: Params, latent: Array, action: Array) -> Array:
    _, metrics = jax.vmap(functools.partial(_probe.apply, params))(latent, action)
    return metrics["cfd_accuracy"].mean()
