import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal

from sim2arm.envs.cameras import pixel_points
from sim2arm.losses.keypoint import choice_loss
from sim2arm.losses.meta import descend
from sim2arm.losses.mixture import Mixture, likeliest_sample, log_density


@given(st.integers(0, 1000))
def test_the_mixtures_density_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    mixture, action = (
        Mixture(rng.normal(size=3), rng.normal(size=(3, 4)), rng.uniform(0.3, 2, 3)),
        rng.normal(size=4),
    )
    each = [
        multivariate_normal(mean, spread**2).pdf(action)
        for _, mean, spread in zip(*mixture, strict=True)
    ]
    assert log_density(mixture, action) == pytest.approx(
        np.log(softmax(mixture.logits) @ each), rel=1e-4
    )


def test_acting_takes_the_likelier_mode_and_not_the_mean():
    mixture = Mixture(
        jnp.log(jnp.array([0.4, 0.6])), jnp.array([[-1.0], [1.0]]), jnp.array([0.1, 0.1])
    )
    assert likeliest_sample(mixture, jax.random.key(0)) == pytest.approx(1, abs=0.03)


def test_inner_steps_follow_the_closed_form_and_clipped_elements_pass_no_meta_gradient():
    def adapted(target):
        return descend(lambda w: ((w - target) ** 2).sum() / 2, jnp.zeros(2), 3, 0.1, 5.0)

    target = jnp.array([2.0, 100.0])
    (phi, clipped), share = adapted(target), 1 - 0.9**3
    np.testing.assert_allclose(phi, [2 * share, 1.5], rtol=1e-6)
    np.testing.assert_allclose(
        jax.grad(lambda t: adapted(t)[0].sum())(target), [share, 0], rtol=1e-6
    )
    assert clipped == 0.5


def test_choosing_a_look_alike_costs_the_same_wherever_it_is_and_an_unseen_point_nothing():
    cells = pixel_points(16).reshape(-1, 2)

    def loss(chosen, label):
        return choice_loss(3.0 * (np.arange(256) == chosen), cells, cells, np.array(label))

    right, near, far = (loss(chosen, cells[34]) for chosen in (34, 40, 250))
    assert right[0] < near[0] == pytest.approx(float(far[0]), abs=0.01)
    assert (right[1], near[1]) == (1, 0) and loss(34, [9.0, 9.0])[0] == 0
