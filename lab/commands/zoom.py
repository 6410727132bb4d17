from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from celltwin.lab.commands import options as o
from celltwin.lab.commands.run import show


def command(
    folder: Annotated[Path, Argument(metavar="RUN", help="The folder of a run.")],
    at: Annotated[
        str, Option(help="busiest, 19:00 (the first), 2024-03-06T19:00, or a span from the start.")
    ] = "busiest",
    duration: Annotated[str, Option(help="How long to go on at tti.")] = "2min",
    out: o.Out = None,
    sets: o.Sets = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Replay a stretch of a flow run at TTI grain."""
    from celltwin.lab.runs.zooming import zoom

    out = o.out_or_new(out, overwrite, folder, "zoom")
    show(zoom(folder, at=at, duration=duration, out=out, overrides=sets, overwrite=overwrite))
