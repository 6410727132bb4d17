from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from celltwin.lab.commands import options as o


def command(
    paper: Annotated[
        str, Argument(help="load-balancing, hvft, or benchmark for the shipped controllers' scores.")
    ],
    budget: o.Budget = 1.0,
    seeds: Annotated[int | None, Option(metavar="N", min=1, help="How many to score on.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, results/PAPER.")] = None,
    trace: o.Trace = None,
    sets: o.Sets = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Redraw a paper's tables and figures. Repeat the command to resume it."""
    from celltwin.lab.output import folders
    from celltwin.lab.reproductions.papers import RESULTS, reproduce

    out = out or folders.RESULTS / (f"{paper}-{trace.stem}" if trace else paper)
    results = reproduce(
        paper,
        out=out,
        budget=budget,
        seeds=seeds,
        trace=trace,
        overrides=sets,
        overwrite=overwrite,
        jobs=jobs,
        cluster=cluster,
    )
    print(results.get("markdown", ""), end="")
    print(f"Results: {out / RESULTS}\nReport: {out / folders.REPORT}")
