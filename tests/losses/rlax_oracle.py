"""MPO's loss and gradients by rlax, which cannot be imported once TensorFlow has been."""

import sys

import distrax
import jax
import jax.numpy as jnp
import numpy as np
import rlax


def loss(free, fixed):
    temperature, penalty_temperature, mean_dual, stddev_dual = (
        jax.nn.softplus(free[name])
        for name in ("temperature", "penalty", "mean_dual", "stddev_dual")
    )
    weights_bound, penalty_bound, mean_bound, stddev_bound = fixed["bounds"]
    target = distrax.Normal(fixed["target_mean"], fixed["target_stddev"])
    moved = [distrax.Normal(free["mean"], target.scale), distrax.Normal(target.loc, free["stddev"])]
    log_probs = sum(policy.log_prob(fixed["actions"]).sum(axis=-1) for policy in moved)
    constraints = [
        (target.kl_divergence(moved[0]), rlax.LagrangePenalty(mean_dual, mean_bound, True)),
        (target.kl_divergence(moved[1]), rlax.LagrangePenalty(stddev_dual, stddev_bound, True)),
    ]
    overshoot = jnp.linalg.norm(jnp.maximum(jnp.abs(fixed["actions"]) - 1, 0), axis=-1)
    options = {"projection_operator": lambda dual: dual}
    task, _ = rlax.mpo_loss(
        log_probs,
        fixed["values"],
        rlax.LagrangePenalty(temperature, weights_bound),
        constraints,
        **options,
    )
    penalty, _ = rlax.mpo_loss(
        log_probs,
        -overshoot,
        rlax.LagrangePenalty(penalty_temperature, penalty_bound),
        constraints,
        kl_loss_weight=0.0,
        alpha_loss_weight=0.0,
        **options,
    )
    return (task + penalty).mean()


if __name__ == "__main__":
    free, fixed = (dict(np.load(path)) for path in sys.argv[1:3])
    value, gradients = jax.jit(jax.vmap(jax.value_and_grad(loss)))(free, fixed)
    np.savez(sys.argv[3], loss=value, **gradients)
