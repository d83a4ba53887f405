#!/usr/bin/env python
"""The robot's actor node. It takes the arguments of `sim2arm collect`."""

from sim2arm.launch.cli import run_command  # pyright: ignore[reportMissingImports]

if __name__ == "__main__":
    run_command("collect")
