"""The learner's view of the real table: most episodes to learn from, and a few kept for checks."""

import numpy as np

from ...replay.blocks import Blocks, joined
from ...replay.real import REAL_TABLE
from ...replay.tables import Replay
from .config import SEQUENCE_STEPS

MIN_EPISODES = 3
# A block is a megabyte, so each serves several updates.
_BLOCKS_PER_DRAW = 32
_HELD_OUT_EVERY, _HELD_OUT_BLOCKS = 8, 96


class RealData:
    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        # For each episode that has been met, whether it is held out.
        self.held: dict[int, bool] = {}
        self._kept: dict[tuple[int, bytes], Blocks] = {}
        self._has_usable = False

    @property
    def episodes(self) -> int:
        """How many have been met."""
        return len(self.held)

    def is_ready(self) -> bool:
        """Looks at what has arrived, and never waits for more."""
        if not self._has_enough() and self._replay.inserted(REAL_TABLE):
            self._has_usable |= bool(self._draw()["present"][:, SEQUENCE_STEPS - 1].any())
        return self._has_enough()

    def sample(self) -> Blocks:
        """Held-out blocks are among them, but have no row `present`."""
        while True:
            blocks = self._draw()
            if blocks["present"][:, SEQUENCE_STEPS - 1].any():
                return blocks

    def held_out(self) -> Blocks:
        return joined(list(self._kept.values()))

    def _has_enough(self) -> bool:
        """A resumed run knows its episodes before their blocks are back in the table."""
        return self.episodes >= MIN_EPISODES and self._has_usable and bool(self._kept)

    def _draw(self) -> Blocks:
        blocks = self._replay.sample(REAL_TABLE, _BLOCKS_PER_DRAW)
        episodes = blocks["episode"].tolist()
        for index in np.flatnonzero(blocks["present"][:, SEQUENCE_STEPS - 1]):
            name = (episodes[index], blocks["proprio"][index].tobytes())
            held = self.held.setdefault(episodes[index], self.episodes % _HELD_OUT_EVERY == 1)
            if held and name not in self._kept and len(self._kept) < _HELD_OUT_BLOCKS:
                self._kept[name] = {key: array[[index]] for key, array in blocks.items()}
        # Episodes too short for a sequence still give frames, once both sides have enough.
        if self.episodes >= MIN_EPISODES:
            self.held = dict.fromkeys(episodes, False) | self.held
        usable = np.array([not self.held.get(episode, True) for episode in episodes])
        return blocks | {"present": blocks["present"] & usable[:, None]}
