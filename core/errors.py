"""The two kinds of failure that a user sees as a message."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in a command, a setting or a file. The command line exits 2."""


class NewerFormat(UserError):
    """A file that a later sim2arm wrote. It is not damaged."""


class RunError(Exception):
    """A run that started and then failed. The command line exits 1."""


def unknown_name(what: str, name: str, valid: Iterable[str]) -> UserError:
    """An error that suggests the nearest valid name, or lists them all."""
    valid = sorted(valid)
    nearest = difflib.get_close_matches(name.lower(), valid, n=1)
    way_out = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(valid)}."
    return UserError(f"Unknown {what} {name!r}. {way_out}")
