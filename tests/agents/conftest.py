import dataclasses

import jax
import numpy as np
import pytest

from sim2arm.agents.config import NetworkConfig
from sim2arm.agents.networks import Networks
from sim2arm.agents.policy import Description, NeuralPolicy
from sim2arm.core.settings import to_data
from sim2arm.envs.config import EnvConfig
from sim2arm.envs.observations import build_spec


@pytest.fixture(scope="session")
def networks():
    return Networks(build_spec(EnvConfig()), NetworkConfig((8, 8, 8), 16, 16, 16))


@pytest.fixture(scope="session")
def random_policies(networks):
    """By kind. Every weight is random, the zero-initialised ones included."""
    rng, key = np.random.default_rng(0), jax.random.key(0)

    def random(init):
        shapes = jax.eval_shape(init)
        return jax.tree.map(lambda x: np.float32(rng.normal(0, 0.15, x.shape[::-1]).T), shapes)

    vision = Description(
        "vision", networks.spec, networks.config, "stack", to_data(EnvConfig().cell)
    )
    critic = random(lambda: networks.init_critic(key, networks.blank_observation()["state"]))
    state = dataclasses.replace(vision, kind="state")
    return {
        "vision": NeuralPolicy(vision, random(lambda: networks.init_policy("vision", key))),
        "state": NeuralPolicy(state, random(lambda: networks.init_policy("state", key)), critic),
    }
