"""Frozen dataclasses to and from TOML, with errors that name the key."""

import contextlib
import dataclasses
import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli
import tomli_w

from .errors import UserError, unknown_name

T = TypeVar("T")

MAX_FILE_BYTES = 1_000_000


def check_range(config: object, low: float, high: float, *names: str) -> None:
    """Refuses any of the named fields that is set and outside [low, high], or not a number."""
    for name in names:
        value = getattr(config, name)
        if not all(low <= number <= high for number in _numbers(value)):
            raise UserError(f"{name} is {value}; it must be from {low:,} to {high:,}.")


def to_data(config: Any) -> dict[str, Any]:
    """Nested dictionaries and lists, as JSON holds them."""
    return msgspec.json.decode(msgspec.json.encode(config))


def from_data(defaults: T, data: Mapping[str, Any]) -> T:
    """`defaults`, with the values that `data` gives."""
    base = to_data(defaults)
    try:
        return msgspec.convert(_merge(base, data, "", list(_keys(base))), type(defaults))
    except msgspec.ValidationError as error:
        raise UserError(str(error).replace("`$.", "`") + ".") from error


def read_toml(defaults: T, path: Path) -> T:
    """`defaults`, with the values that the file gives."""
    with toml_file(path) as data:
        return from_data(defaults, data)


@contextlib.contextmanager
def toml_file(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the file's contents, and names the file in any user's error from the block."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"A settings file may have {MAX_FILE_BYTES:,} bytes at most.")
        yield tomli.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomli.TOMLDecodeError, UserError) as error:
        raise UserError(f"{path}: {error}") from error


def to_toml(config: Any) -> str:
    """TOML has no null, so a field that is None is left out."""

    def table(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in fields if value is not None}

    return tomli_w.dumps(dataclasses.asdict(config, dict_factory=table))


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _numbers(item)
    elif value is not None:
        yield value


def _merge(base: Any, given: Any, prefix: str, all_keys: list[str]) -> Any:
    if _is_table_list(base) and isinstance(given, list):
        for item in given:
            _merge(base[0], item, prefix, all_keys)
        return given
    if not (base and isinstance(base, dict) and isinstance(given, Mapping)):
        return given
    merged = dict(base)
    for key, value in given.items():
        if key not in base:
            raise _unknown_key(prefix, key, list(base), all_keys)
        merged[key] = _merge(base[key], value, f"{prefix}{key}.", all_keys)
    return merged


def _unknown_key(prefix: str, key: str, siblings: list[str], all_keys: list[str]) -> UserError:
    """Suggests a key spelled nearly the same, from this table first and then from any other."""
    by_last_part = {full.rpartition(".")[2]: full for full in all_keys}
    by_last_part |= {sibling: prefix + sibling for sibling in siblings}
    for nearest in difflib.get_close_matches(key.lower(), by_last_part, n=1, cutoff=0.7):
        return UserError(f"Unknown key {prefix + key!r}. Did you mean {by_last_part[nearest]!r}?")
    return unknown_name("key", prefix + key, (prefix + sibling for sibling in siblings))


def _keys(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")


def _is_table_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
