"""The `sim2arm` command, for hosts where that is not on the path."""

from sim2arm.launch.cli import main  # pyright: ignore[reportMissingImports]

if __name__ == "__main__":
    main()
