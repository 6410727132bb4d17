from typing import Annotated

from typer import Argument, Option

from celltwin.lab.commands import options as o


def command(
    name: Annotated[str, Argument(help="A shipped controller, a trained folder or file.py:Class.")],
    connect: Annotated[
        str, Option(metavar="ADDRESS", help="As `serve` printed it.")
    ] = "tcp://127.0.0.1:5555",
    episodes: o.Episodes = None,
    role: Annotated[str | None, Option(help="By default, the controller's own.")] = None,
    cells: Annotated[
        list[str] | None, Option(help="Take only these of the role's cells. Repeatable.")
    ] = None,
    key: o.Key = None,
) -> None:
    """Run a controller against a served twin."""
    from celltwin.lab.runs.serving import attach

    attach(name, connect, episodes=episodes, role=role, cells=cells, key=key)
