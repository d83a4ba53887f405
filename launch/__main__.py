"""`python -m sim2arm.launch` is the `sim2arm` command, for hosts where that is not on the path."""

from .cli import main

if __name__ == "__main__":
    main()
