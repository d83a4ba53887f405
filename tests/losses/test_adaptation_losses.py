import itertools

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from sim2arm.losses.alignment import domain_loss, drift_loss, moment_loss, reverse_gradient
from sim2arm.losses.contrastive import cfd_loss, tcn_loss
from sim2arm.losses.keypoint import keypoint_loss

seeds = pytest.mark.parametrize("seed", range(3))


def normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype("f4") for shape in shapes]


@seeds
def test_cfd_matches_equation_3_written_out(seed):
    (noise, latents), losses, hits = normal(seed, (3, 2, 7, 4), (2, 7, 4)), [], []
    guesses = np.stack([np.roll(latents, -k - 1, axis=1) for k in range(3)]) + 0.6 * noise
    for k, b, t in np.ndindex(3, 2, 7):
        if t + k + 1 < 7:
            scores = np.exp(-np.linalg.norm(guesses[k, b, t] - latents, axis=-1))
            losses.append(-np.log(scores[b, t + k + 1] / scores.sum()))
            hits.append(scores[b, t + k + 1] == scores.max())
    loss, metrics = jax.jit(cfd_loss)(guesses, latents)
    assert loss == pytest.approx(np.mean(losses), abs=1e-3)
    assert metrics["cfd_accuracy"] == pytest.approx(np.mean(hits)) and 0 < np.mean(hits) < 1


def test_cfd_has_a_finite_gradient_where_latents_coincide():
    same = np.ones((1, 4, 3), "f4")
    gradient = jax.jit(jax.grad(lambda z: cfd_loss(z[None], z)[0]))(same)
    assert np.isfinite(gradient).all()


@seeds
def test_tcn_matches_semi_hard_triplets_written_out(seed):
    (embeddings,), hinges = normal(seed, (2, 20, 3)), []
    for sequence in embeddings / np.linalg.norm(embeddings, axis=-1, keepdims=True):
        for a, p in itertools.permutations(range(20), 2):
            if abs(a - p) <= 4:
                distance = ((sequence - sequence[a]) ** 2).sum(axis=1)
                negatives = [distance[n] for n in range(20) if abs(a - n) > 8]
                chosen = min((d for d in negatives if d > distance[p]), default=max(negatives))
                hinges.append(max(distance[p] - chosen + 0.2, 0))
    assert jax.jit(tcn_loss)(embeddings)[0] == pytest.approx(np.mean(hinges), abs=1e-4)


@seeds
def test_the_domain_loss_is_a_balanced_cross_entropy(seed):
    simulated, real = normal(seed, 9, 9)
    expected = (np.log1p(np.exp(simulated)).mean() + np.log1p(np.exp(-real)).mean()) / 2
    loss, metrics = domain_loss(simulated, real)
    assert loss == pytest.approx(expected, rel=1e-5)
    assert metrics["domain_accuracy"] == pytest.approx(np.mean([simulated <= 0, real > 0]))


@pytest.mark.parametrize(("progress", "share"), [(0, 0), (0.1, 0.46212), (1, 0.99991)])
def test_reversal_keeps_the_value_and_negates_the_gradient_on_schedule(progress, share):
    value, gradient = jax.value_and_grad(lambda x: reverse_gradient(x, progress, 0.3) ** 2)(2.0)
    assert (value, gradient) == pytest.approx((4, -4 * 0.3 * share), abs=1e-4)


@seeds
def test_moments_move_the_latents_and_not_the_reference(seed):
    latents, reference = normal(seed, (8, 5), (11, 5))
    means, deviations = (f(latents, axis=0) - f(reference, axis=0) for f in (np.mean, np.std))
    loss, gradients = jax.jit(jax.value_and_grad(moment_loss, (0, 1)))(latents, reference)
    assert loss == pytest.approx((means**2 + deviations**2).mean(), rel=1e-4)
    assert gradients[0].any() and not gradients[1].any()


@seeds
def test_only_an_object_that_neither_rests_nor_rides_drifts(seed):
    tool, place, wander = normal(seed, (2, 4, 3), (2, 1, 3), (2, 4, 3))
    resting, riding = place - tool, place + 0 * tool
    assert drift_loss(np.stack([resting, riding], axis=2), tool) == pytest.approx(0.01, abs=1e-5)
    moves = [np.linalg.norm(np.diff(path, axis=1), axis=-1) for path in (wander, wander - tool)]
    loss = drift_loss((wander - tool)[:, :, None], tool)
    assert loss == pytest.approx(np.minimum(*moves).mean(), abs=1e-3)


@seeds
def test_the_keypoint_loss_matches_numpy_and_skips_points_out_of_view(seed):
    logits, votes, cells, labels = normal(seed, (2, 6), (2, 6, 2), (6, 2), (2, 2))
    near = softmax(-((cells - labels[0]) ** 2).sum(axis=1) / 0.03)
    error = np.linalg.norm(softmax(logits[0]) @ votes[0] - labels[0])
    voting = near @ np.linalg.norm(votes[0] - labels[0], axis=1)
    loss, metrics = jax.jit(keypoint_loss)(logits, votes, cells, labels, np.array([True, False]))
    assert 2 * loss == pytest.approx(
        error + voting - 0.06 * near @ log_softmax(logits[0]), rel=1e-4
    )
    assert metrics["error"] == pytest.approx(error, rel=1e-4)
