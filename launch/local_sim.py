#!/usr/bin/env python
"""The main job on one machine. It takes the flags of `sim2arm train`."""

from sim2arm.launch.cli import run_command  # pyright: ignore[reportMissingImports]

if __name__ == "__main__":
    run_command("train")
