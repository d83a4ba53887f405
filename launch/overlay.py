"""Each camera's view beside the training simulator's, at the same joint angles."""

from pathlib import Path

import numpy as np

from ..core.files import write_atomically
from ..envs.cell import Cell
from ..envs.config import NO_RANDOMIZATION, EnvConfig
from ..envs.draws import Draws, Stream
from ..envs.looks import plain_colours, plain_look
from ..envs.physics import Physics
from ..envs.renderer import Renderer
from ..reports import media
from ..robot.interface import Reading

PICTURE_PX = 256


class Overlay:
    def __init__(self, cell: Cell) -> None:
        self._physics = Physics(EnvConfig(cell=cell, randomization=NO_RANDOMIZATION), 1)
        self._physics.reset(Draws.for_episodes(Stream.INTERACTIVE, 0, [0]))
        self._look = plain_look(cell, plain_colours(self._physics.model))
        self._renderer = Renderer(self._physics.model, PICTURE_PX)
        # Compiling takes seconds, which a running servo could not spare.
        self._renderer.render(self._physics.layout, self._look)

    def draw(self, path: Path, real: np.ndarray, reading: Reading) -> str:
        """`real` is [C, PICTURE_PX, PICTURE_PX, 3]."""
        self._physics.pose_arm_alone(reading.angles_rad, reading.opening_m)
        simulated = self._renderer.render(self._physics.layout, self._look)[0]
        rows = np.stack([real, simulated, real // 2 + simulated // 2], axis=1)
        write_atomically(path, media.png(media.sheet(rows, 1)))
        return f"{path} has a row for each camera: its view, the simulator's, and the two overlaid"
