"""The image pipeline: from a camera's own frames to those that a policy sees."""

import math

import numpy as np
from PIL import Image

from ..core.errors import UserError


def crop_and_resize(
    image: np.ndarray, image_fov_deg: float, fov_deg: float, side: int
) -> np.ndarray:
    """Cuts the central square that spans `fov_deg`, and averages it down to `side` pixels.

    `image` is [H, W, 3] with square pixels, and spans `image_fov_deg` from top to bottom.
    """
    height, width = image.shape[:2]
    half = (
        height / 2 * math.tan(math.radians(fov_deg) / 2) / math.tan(math.radians(image_fov_deg) / 2)
    )
    if 2 * half > min(height, width) + 1e-6:
        raise UserError(
            f"A {width}x{height} frame with a {image_fov_deg} degree vertical view does not hold"
            f" the cell's square view of {fov_deg} degrees. Lower that camera's fov_deg."
        )
    half = min(half, height / 2, width / 2)
    box = (width / 2 - half, height / 2 - half, width / 2 + half, height / 2 + half)
    return np.asarray(Image.fromarray(image).resize((side, side), Image.Resampling.BOX, box))
