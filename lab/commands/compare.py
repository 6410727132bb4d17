from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from celltwin.lab.commands import options as o

if TYPE_CHECKING:
    import pandas as pd


def command(
    scenario: o.ScenarioName,
    controller: o.Controllers = None,
    variant: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE[;...]", help="A what-if, or a scenario file. Repeatable.")
    ] = None,
    seeds: o.Seeds = 10,
    kpi: Annotated[str | None, Option(help="The KPI that the verdict leads with.")] = None,
    guard: Annotated[
        list[str] | None, Option(help="An allowed change, as 'user_p5_mbps>=-5%'. Exit 1 unless all pass.")
    ] = None,
    confirm_tti: Annotated[
        bool, Option("--confirm-tti", help="Repeat the busiest 10 minutes at tti.")
    ] = False,
    out: o.Out = None,
    seed: o.Seed = None,
    trace: o.Trace = None,
    sets: o.Sets = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Set controllers, or variants of a scenario, against the first, on the same seeds."""
    from celltwin.lab.output.console import print_table, show_blocks, show_warnings
    from celltwin.lab.output.folders import REPORT
    from celltwin.lab.studies.arms import describe_differences
    from celltwin.lab.studies.comparing import compare

    out = o.out_or_new(out, overwrite, "compare", scenario)
    result = compare(
        scenario,
        controller or (),
        variants=variant or (),
        seeds=seeds,
        seed=seed,
        kpi=kpi,
        guards=guard or (),
        confirm_tti=confirm_tti,
        trace=trace,
        overrides=sets,
        out=out,
        overwrite=overwrite,
        jobs=jobs,
        cluster=cluster,
    )
    show_warnings(result.warnings)
    show_blocks(describe_differences(result.what_differs, list(result.scores)))
    show_differences(result.differences)
    if len(result.guards):
        print_table(list(result.guards), result.guards.values)
    print(f"\n{result.verdict}\nReport: {out / REPORT}")
    if result.guard_verdict not in (None, "pass"):
        raise Exit(1)


def show_differences(table: "pd.DataFrame") -> None:
    from celltwin.lab.output.console import print_table

    columns = ["arm", "kpi", "first", "mean", "difference", "low", "high", "verdict"]
    print_table(columns, table[(table["first"] != 0) | (table["mean"] != 0)][columns].values)
