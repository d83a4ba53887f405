"""Which objects take part in an episode, and where they start."""

from typing import NamedTuple

import numpy as np

from ..cell import Cell
from ..draws import Draws, Stream
from .catalogue import HELD_OUT, catalogue, draw_rivals
from .families import FAMILIES, KINDS, Family, rivals

_QUADRANTS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
_GAP_M = 0.002


class Staging(NamedTuple):
    """N episodes of one family, with K objects each."""

    family: Family
    cast: np.ndarray  # [N, K], numbers in the catalogue
    places: np.ndarray  # [N, K, 3]: x, y and yaw
    goal: np.ndarray  # [N, 2]: the marker that pushing aims for

    @property
    def extents(self) -> np.ndarray:
        """[N, K, 3]"""
        return self.looked_up("extent")

    def looked_up(self, field: str) -> np.ndarray:
        columns = zip(KINDS[self.family], self.cast.T, strict=True)
        return np.stack([getattr(catalogue(kind), field)[ids] for kind, ids in columns], axis=1)

    def rows(self, index: np.ndarray) -> "Staging":
        return Staging(self.family, self.cast[index], self.places[index], self.goal[index])


def draw_cast(family: Family, draws: Draws, objects: range) -> np.ndarray:
    if family == "push":
        return draw_rivals(draws, objects, 2)
    return np.hstack(
        [draws.integers(objects.start, objects.stop - 1, 1), draw_rivals(draws, objects, 3)]
    )


def held_out_cast(family: Family, tasks: np.ndarray) -> np.ndarray:
    """A task's number fixes its objects."""
    return draw_cast(
        family, Draws.for_episodes(Stream.CASTING, FAMILIES.index(family), tasks), HELD_OUT
    )


def other_target(family: Family, cast: np.ndarray) -> np.ndarray:
    """The same objects, with the last distractor as the target."""
    changed = cast.copy()
    changed[:, rivals(family)] = np.roll(cast[:, rivals(family)], 1, axis=1)
    return changed


def stage(family: Family, cast: np.ndarray, cell: Cell, draws: Draws) -> Staging:
    """The target is as likely as any distractor to be in each place."""
    goal = draws.uniform(np.array([0.075, -0.05]), np.array([0.09, 0.05]), 2)
    staging = Staging(family, cast, np.zeros((*cast.shape, 3)), goal + cell.floor_centre_m[:2])
    places = _side_by_side(draws) if family == "push" else _in_quadrants(staging, cell, draws)
    places[..., :2] += cell.floor_centre_m[:2]
    return staging._replace(places=places)


def _side_by_side(draws: Draws) -> np.ndarray:
    apart = draws.uniform(0.08, 0.16, 1)
    sides = np.where(draws.uniform(0, 1, 1) < 0.5, 1, -1) * np.array([1, -1])
    y = sides * apart / 2 + draws.within(1, 1) * (0.085 - apart / 2)
    return np.stack([draws.uniform(-0.07, -0.04, 2), y, draws.within(np.pi, 2)], axis=-1)


def _in_quadrants(staging: Staging, cell: Cell, draws: Draws) -> np.ndarray:
    """Three containers leave the basket's floor no other arrangement."""
    yaw = draws.within(0.2, 4) + np.pi / 2 * draws.integers(0, 3, 4)
    x, y = np.moveaxis(staging.extents[..., :2], -1, 0)
    cos, sin = np.abs(np.cos(yaw)), np.abs(np.sin(yaw))
    low = np.stack([x * cos + y * sin, x * sin + y * cos], axis=-1) + _GAP_M
    # The open fingers need room on either side of the solid.
    low[:, 0] = 0.035, 0.058
    # Held by two corners it slips, and 64 pixels do not show its yaw.
    yaw[:, 0] += draws.within(0.25)
    high, signs = cell.floor_width_m / 2 - low, _QUADRANTS[draws.uniform(0, 1, 4).argsort(axis=1)]
    if staging.family == "place":
        # The solid is in the gripper, so one container may slide into its quadrant.
        beside = (signs * signs[:, :1] == (-1, 1)).all(axis=-1)
        low[beside, 0] = -high[beside, 0]
    return np.dstack([signs * (low + draws.uniform(0, 1, 4, 2) * (high - low)), yaw])
