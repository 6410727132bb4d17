from pathlib import Path
from typing import Annotated

from typer import Option

from celltwin.lab.commands import options as o


def command(
    scenario: o.ScenarioName,
    growth: Annotated[str | None, Option(metavar="RATE", help="A year's growth, as 0.3 or 30%.")] = None,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="Or months of traffic, to take the growth from.")
    ] = None,
    months: Annotated[int, Option(metavar="N", help="How far to look ahead.")] = 24,
    target: Annotated[
        str, Option(help="For each cell's busy hour. Or as 'user_throughput_mbps>=5'.")
    ] = "prb_utilisation<=0.8",
    costs: Annotated[
        Path | None, Option(metavar="FILE", help="The fixes on offer: an earlier plan's costs.csv, edited.")
    ] = None,
    seeds: o.Seeds = 6,
    out: o.Out = None,
    seed: o.Seed = None,
    trace: o.Trace = None,
    sets: o.Sets = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Find the month in which each cell congests, and the cheapest fixes that hold a target."""
    from celltwin.lab.output.console import show_blocks
    from celltwin.lab.output.folders import REPORT
    from celltwin.lab.planning.planning import plan

    out = o.out_or_new(out, overwrite, "plan", scenario)
    result = plan(
        scenario,
        growth=growth,
        history=history,
        months=months,
        target=target,
        costs=costs,
        seeds=seeds,
        seed=seed,
        trace=trace,
        overrides=sets,
        out=out,
        overwrite=overwrite,
        jobs=jobs,
        cluster=cluster,
    )
    fixes = result.fixes.drop(columns=["with", "variant", "confirmed_at_month"])
    show_blocks([*[fixes] * bool(len(fixes)), result.verdict, *result.notes, f"Report: {out / REPORT}"])
