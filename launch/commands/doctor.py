"""Check that everything sim2arm needs is installed and works."""

import tyro

from ...core.errors import RunError


def main(argv: list[str]) -> None:
    tyro.cli(lambda: None, args=argv, prog="sim2arm doctor", description=__doc__)

    from ..checks import INSTALLATION

    failed = []
    for name, check in INSTALLATION.items():
        try:
            print(f"ok    {name}: {check()}", flush=True)
        except Exception as error:
            print(f"FAIL  {name}: {error}", flush=True)
            failed.append(name)
    if failed:
        raise RunError(f"These checks did not pass: {', '.join(failed)}.")
