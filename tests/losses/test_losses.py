import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sim2arm.losses import mpo
from sim2arm.losses.cloning import cloning_loss, position_loss
from sim2arm.losses.critic import td_loss

CASES, SAMPLES, BATCH, SIZE = 8, 10, 6, 5
BOUNDS = mpo.Bounds(weights=0.1, penalty=0.001, mean=0.025, stddev=0.001)
any_actions = arrays(np.float32, (4, 5), elements=st.floats(-2, 2, width=32))


def problems():
    rng, shape = np.random.default_rng(0), (CASES, BATCH, SIZE)
    fixed = {
        "target_mean": rng.normal(0, 0.7, shape),
        "target_stddev": rng.uniform(0.1, 0.8, shape),
    }
    noise = rng.normal(size=(CASES, SAMPLES, BATCH, SIZE))
    fixed["actions"] = fixed["target_mean"][:, None] + fixed["target_stddev"][:, None] * noise
    fixed["values"] = rng.uniform(0, 1, (CASES, SAMPLES, BATCH))
    fixed["bounds"] = rng.uniform(0.001, 0.1, (CASES, 4))
    free = {
        "mean": fixed["target_mean"] + rng.normal(0, 0.1, shape),
        "stddev": fixed["target_stddev"] * rng.uniform(0.8, 1.2, shape),
        "temperature": rng.uniform(-4, 1, CASES),
        "penalty": rng.uniform(-2, 1, CASES),
        "mean_dual": rng.normal(size=(CASES, SIZE)),
        "stddev_dual": rng.normal(3, 1, (CASES, SIZE)),
    }
    return jax.tree.map(np.float32, (free, fixed))


def our_loss(free, fixed):
    duals = mpo.Duals(free["temperature"], free["penalty"], free["mean_dual"], free["stddev_dual"])
    online = mpo.Gaussian(free["mean"], free["stddev"])
    target = mpo.Gaussian(fixed["target_mean"], fixed["target_stddev"])
    bounds = mpo.Bounds(*fixed["bounds"])
    return mpo.mpo_loss(online, target, fixed["actions"], fixed["values"], duals, bounds)[0]


def test_mpos_loss_and_gradients_match_rlax(tmp_path):
    free, fixed = problems()
    files = [tmp_path / name for name in ("free.npz", "fixed.npz", "rlax.npz")]
    np.savez(files[0], **free)
    np.savez(files[1], **fixed)
    subprocess.run([sys.executable, Path(__file__).with_name("rlax_oracle.py"), *files], check=True)
    loss, gradients = jax.jit(jax.vmap(jax.value_and_grad(our_loss)))(free, fixed)
    expected = dict(np.load(files[2]))
    assert expected.keys() == {"loss", *gradients}
    for name, value in (gradients | {"loss": loss}).items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-3, atol=1e-5, err_msg=name)


def test_mpo_sends_no_gradient_to_the_target_the_samples_or_the_critic():
    gradients = jax.jit(jax.vmap(jax.grad(our_loss, argnums=1)))(*problems())
    assert not any(np.any(gradients[name]) for name in gradients.keys() - {"bounds"})


def test_mpo_stays_finite_at_the_duals_floor():
    free, fixed = problems()
    floor = mpo.clip_duals(jax.tree.map(lambda dual: dual - 1e6, mpo.initial_duals(SIZE)), BOUNDS)
    assert float(jax.nn.softplus(floor.temperature)) > 0
    free["temperature"][:] = free["penalty"][:] = floor.temperature
    result = jax.jit(jax.vmap(jax.value_and_grad(our_loss)))(free, fixed)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))


def test_kl_multipliers_cannot_grow_without_end():
    runaway = jax.tree.map(lambda dual: dual + 1e4, mpo.initial_duals(SIZE))
    clipped = mpo.clip_duals(runaway, BOUNDS)
    np.testing.assert_allclose(jax.nn.softplus(clipped.mean), 4, rtol=1e-5)
    np.testing.assert_allclose(jax.nn.softplus(clipped.stddev), 20, rtol=1e-5)
    assert clipped.temperature == runaway.temperature


def test_the_critic_regresses_on_a_fixed_target():
    arguments = jnp.array([0.5]), jnp.array([0.1]), jnp.array([0.5]), jnp.array([[0.2], [0.6]])
    loss, gradients = jax.value_and_grad(lambda *a: td_loss(*a)[0], (0, 3))(*arguments)
    assert loss == pytest.approx((0.5 - 0.1 - 0.5 * 0.4) ** 2)
    assert gradients[0][0] == pytest.approx(0.4) and not gradients[1].any()


@given(any_actions, any_actions)
def test_cloning_is_least_at_the_label_and_never_moves_the_teacher(action, label):
    loss, to_label = jax.value_and_grad(lambda x: cloning_loss(action, x)[0])(label)
    best, slope = jax.value_and_grad(lambda x: cloning_loss(x, label)[0])(label.clip(-1, 1))
    assert loss >= -1e-6 and abs(best) < 1e-6 and np.abs(slope).max() < 1e-5 and not to_label.any()


def test_position_loss_is_the_mean_distance():
    points = jnp.array([[[3.0, 4, 0], [0, 0, 1]]]), jnp.zeros((1, 2, 3))
    assert position_loss(*points) == pytest.approx(3, abs=1e-3)
    assert position_loss(*points, square_weight=2) == pytest.approx(3 + 25 + 1, abs=1e-3)
