"""One thin file for each command."""

import tyro

# A switch with no --no-... twin.
Flag = tyro.conf.FlagCreatePairsOff[bool]
