from typing import Annotated

from typer import Argument


def command(name: Annotated[str | None, Argument(help="Print this one's file.")] = None) -> None:
    """List the bundled scenarios, or print one to start from."""
    from celltwin.lab.output.console import print_table
    from celltwin.twin.loader import bundled_scenarios, bundled_text

    if name:
        print(bundled_text(name), end="")
    else:
        print_table(["name", "description"], bundled_scenarios().items())
