from pathlib import Path
from typing import Annotated

from typer import Argument


def command(
    folder: Annotated[Path, Argument(help="Where to write them.")],
    clients: Annotated[list[str] | None, Argument(help="A name for each allowed client.")] = None,
) -> None:
    """Make the CURVE keys that listening beyond this machine needs."""
    from celltwin.bridge.sockets import make_keys

    server, *others = make_keys(folder, clients or ["client"])
    print(f"Serve with --key {server}")
    for path in others:
        print(f"Attach with --key {path}")
