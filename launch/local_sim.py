#!/usr/bin/env python
"""The main job on one machine. It trains, collects, adapts and reports."""

from sim2arm.launch.cli import run_command  # pyright: ignore[reportMissingImports]

if __name__ == "__main__":
    run_command("local_sim")
