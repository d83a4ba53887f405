"""The policy file: safetensors, with a description and a hash in its metadata."""

import hashlib
import json
import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

import jax
import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from ..core.errors import RunError, UserError, unknown_name
from ..core.files import POLICY_FORMAT, write_atomically
from .networks import Networks, flatten, unflatten
from .policy import Description, NeuralPolicy

FILE_NAMES = {"vision": "policy.safetensors", "state": "teacher.safetensors"}

_PRETRAINED = "pretrained:"
_MAX_BYTES = 1_000_000_000


def save_policy(policy: NeuralPolicy, path: Path) -> None:
    # safetensors writes raw memory, so a transposed array would load with wrong values.
    tensors = {name: np.ascontiguousarray(array) for name, array in _tensors(policy).items()}
    if not all(np.isfinite(array).all() for array in tensors.values()):
        raise RunError(f"The weights are not finite, so {path} was not written.")
    description = msgspec.json.encode(policy.description).decode()
    header = {"format": POLICY_FORMAT, "description": description}
    header["sha256"] = _digest(description, tensors)
    # One key, because safetensors writes several in no fixed order.
    write_atomically(path, safetensors.numpy.save(tensors, {"sim2arm": json.dumps(header)}))


def load_policy(source: str | os.PathLike[str]) -> NeuralPolicy:
    """Loads a file or `pretrained:stack`. Anything missing, extra or altered is an error."""
    path = _locate(os.fspath(source))
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if "sim2arm" not in metadata:
                raise UserError(f"{path} is a safetensors file, but not a sim2arm policy.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header = json.loads(metadata["sim2arm"])
        if header["format"] != POLICY_FORMAT:
            raise UserError(
                f"{path} has policy format {header['format']}, and this sim2arm reads format"
                f" {POLICY_FORMAT}. Upgrade sim2arm."
            )
        if _digest(header["description"], tensors) != header["sha256"]:
            raise ValueError("its contents do not match their hash")
        description = msgspec.json.decode(header["description"], type=Description)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error}.") from error
    except (
        safetensors.SafetensorError,
        msgspec.DecodeError,
        ValueError,
        KeyError,
        TypeError,
    ) as error:
        raise UserError(
            f"{path} is damaged, cut short or not a policy file ({error}). Copy it again."
        ) from error
    parts = {
        part: unflatten({k.partition("/")[2]: v for k, v in tensors.items() if k.startswith(part)})
        for part in ("policy/", "critic/")
    }
    _check_shapes(path, description, tensors)
    return NeuralPolicy(description, parts["policy/"], parts["critic/"] or None)


def _locate(source: str) -> Path:
    if source.startswith(_PRETRAINED):
        shipped = Path(str(resources.files(__package__ or ""))) / "pretrained"
        names = [_PRETRAINED + folder.name for folder in shipped.iterdir()]
        if source not in names:
            raise unknown_name("policy", source, names)
        return shipped / source.removeprefix(_PRETRAINED) / FILE_NAMES["vision"]
    path = Path(source)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give a file, such as {path / FILE_NAMES['vision']}.")
    if not path.is_file():
        raise UserError(f"There is no policy file at {path}.")
    if path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path} is over {_MAX_BYTES:,} bytes, the most that a policy may have.")
    return path


def _tensors(policy: NeuralPolicy) -> dict[str, np.ndarray]:
    parts = {"policy": policy.params, "critic": policy.critic or {}}
    return {f"{part}/{k}": v for part, params in parts.items() for k, v in flatten(params).items()}


def _check_shapes(path: Path, description: Description, tensors: Mapping[str, np.ndarray]) -> None:
    networks, key = Networks(description.spec, description.network), jax.random.key(0)
    parts = {"policy": jax.eval_shape(lambda: networks.init_policy(description.kind, key))}
    if any(name.startswith("critic/") for name in tensors):
        state = networks.blank_observation()["state"]
        parts["critic"] = jax.eval_shape(lambda: networks.init_critic(key, state))
    expected = {
        f"{part}/{module}/{name}": (array.shape, array.dtype)
        for part, params in parts.items()
        for module, arrays in params.items()
        for name, array in arrays.items()
    }
    found = {name: (array.shape, array.dtype) for name, array in tensors.items()}
    for name in sorted(expected | found):
        if expected.get(name) != found.get(name):
            raise UserError(
                f"{path} does not hold the network that it describes: {name} should be"
                f" {expected.get(name, 'absent')} and is {found.get(name, 'absent')}."
            )


def _digest(description: str, tensors: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
