#!/usr/bin/env python
"""Either stage over several hosts. It is `sim2arm cluster`."""

from sim2arm.launch.cli import run_command  # pyright: ignore[reportMissingImports]

if __name__ == "__main__":
    run_command("cluster")
