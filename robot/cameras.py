"""Cameras that always hold their newest frame, and know its age."""

import math
import sys
import threading
import time
from typing import Any

import cv2
import numpy as np

from ..core.errors import UserError
from .config import Feed

# V4L2's value for manual exposure.
_MANUAL_EXPOSURE = 1
# For each of ROS's encodings: bytes a pixel, and which of them are red, green and blue.
_ENCODINGS = {
    "rgb8": (3, slice(0, 3)),
    "bgr8": (3, slice(2, None, -1)),
    "rgba8": (4, slice(0, 3)),
    "bgra8": (4, slice(2, None, -1)),
}


class Camera:
    """Whatever reads the frames calls `offer`, from its own thread."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.image = np.zeros((0, 0, 3), np.uint8)
        self.time_s = -math.inf
        self.problem: str | None = None

    def offer(self, image: np.ndarray) -> None:
        arrived_s = time.monotonic()
        # A sensor always has noise, so a frame that repeats exactly comes from a frozen driver.
        if not np.array_equal(image, self.image):
            self.image, self.time_s = np.ascontiguousarray(image), arrived_s

    def offer_ros(self, message: Any) -> None:
        """Takes a `sensor_msgs/Image`, whose rows may be padded."""
        if message.encoding not in _ENCODINGS:
            self.problem = f"sends {message.encoding!r}, not one of {', '.join(_ENCODINGS)}"
            return
        depth, channels = _ENCODINGS[message.encoding]
        rows = message.data.reshape(message.height, message.step)[:, : message.width * depth]
        self.offer(rows.reshape(message.height, message.width, depth)[..., channels])

    def close(self) -> None:
        """A topic's reader is closed with its node."""


class OpenCvCamera(Camera):
    """Drivers queue frames, so a thread drains them as they come."""

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed.device)
        self._capture = cv2.VideoCapture(feed.device)
        if not self._capture.isOpened():
            raise UserError(f"Cannot open the camera {feed.device}. Is it plugged in, and free?")
        for setting, value in (
            (cv2.CAP_PROP_FRAME_WIDTH, feed.width_px),
            (cv2.CAP_PROP_FRAME_HEIGHT, feed.height_px),
            (cv2.CAP_PROP_FPS, feed.rate_hz),
        ):
            self._capture.set(setting, value)
        locks = (
            (cv2.CAP_PROP_AUTO_EXPOSURE, _MANUAL_EXPOSURE),
            (cv2.CAP_PROP_EXPOSURE, feed.exposure),
            (cv2.CAP_PROP_AUTO_WB, 0),
            (cv2.CAP_PROP_WB_TEMPERATURE, feed.white_balance_k),
        )
        if not all([self._capture.set(*lock) for lock in locks]):  # noqa: C419
            print(
                f"The camera {feed.device} would not lock its exposure and white balance.",
                file=sys.stderr,
            )
        self._closing, self._size = threading.Event(), (feed.height_px, feed.width_px)
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1)

    def _drain(self) -> None:
        while not (self._closing.is_set() or self.problem):
            got, image = self._capture.read()
            if not got:
                self.problem = "has stopped or been unplugged"
            elif image.shape[:2] != self._size:
                # Another mode would have another field of view.
                self.problem = f"gives {image.shape[1]}x{image.shape[0]}, not width_px x height_px"
            else:
                self.offer(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
        self._capture.release()
