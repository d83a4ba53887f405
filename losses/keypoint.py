"""Finding one point in an image from a grid of cells, each of which votes for where it is."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

_NEAR_SQUARED = 0.03
_CHOICE_WEIGHT = 0.06


def keypoint_loss(
    logits: Array, votes: Array, cells: Array, label: Array, seen: Array
) -> tuple[Array, dict[str, Array]]:
    """Cells [G, 2] near `label` [..., 2] should win `logits` [..., G] and vote [..., G, 2] for it.

    Image points run from -1 to 1. Only labels marked in `seen` [...] count.
    """
    near = jax.nn.softmax(-((cells - label[..., None, :]) ** 2).sum(axis=-1) / _NEAR_SQUARED)
    error = _distance((jax.nn.softmax(logits)[..., None] * votes).sum(axis=-2), label)
    voting = (near * _distance(votes, label[..., None, :])).sum(axis=-1)
    each = error + voting + _CHOICE_WEIGHT * optax.softmax_cross_entropy(logits, near)
    return (each * seen).mean(), {"error": (error * seen).sum() / jnp.maximum(seen.sum(), 1)}


def _distance(a: Array, b: Array) -> Array:
    return jnp.sqrt(((a - b) ** 2).sum(axis=-1) + 1e-6)
