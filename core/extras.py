"""Dependencies that only some commands need."""

import importlib
from types import ModuleType

from .errors import UserError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs {error.name}, from the extra {extra!r}. In sim2arm's folder, run:"
            f' pip install ".[{extra}]"'
        ) from error
