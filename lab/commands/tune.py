from typing import Annotated

from typer import Option

from celltwin.lab.commands import options as o
from celltwin.lab.commands.compare import show_differences

_MOST_SHOWN = 500


def command(
    scenario: o.ScenarioName,
    controller: Annotated[
        str | None, Option(metavar="sleep", help="Find what can sleep, in place of constant settings.")
    ] = None,
    objective: Annotated[
        str | None, Option(help="A KPI, or KPI=WEIGHT,KPI=WEIGHT. By default, t_min_mbps.")
    ] = None,
    setting: Annotated[
        list[str] | None, Option(metavar="NAME[=LOW:HIGH]", help="What to move. Repeatable.")
    ] = None,
    guard: Annotated[
        list[str] | None, Option(help="An allowed change, as 'user_p5_mbps>=-5%'. Repeatable.")
    ] = None,
    runs: Annotated[
        int | None, Option(min=1, help="How many the search may use. By default 480, or about 20 for sleep.")
    ] = None,
    seeds: o.Seeds = 10,
    role: Annotated[str | None, Option(help="Whose cells to tune. By default, the balancer's.")] = None,
    search_set: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Like --set, for the search alone.")
    ] = None,
    out: o.Out = None,
    seed: o.Seed = None,
    trace: o.Trace = None,
    sets: o.Sets = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Search for better settings, and confirm them on the whole network and on fresh seeds."""
    from celltwin.lab.output.console import print_table, show_blocks, show_warnings
    from celltwin.lab.output.folders import REPORT
    from celltwin.lab.studies.tuning import tune

    tuned = tune(
        scenario,
        out=o.out_or_new(out, overwrite, "tune", scenario),
        controller=controller,
        objective=objective,
        settings=setting or (),
        guards=guard or (),
        runs=runs,
        seeds=seeds,
        seed=seed,
        role=role,
        trace=trace,
        overrides=sets,
        search_overrides=search_set,
        overwrite=overwrite,
        jobs=jobs,
        cluster=cluster,
    )
    show_warnings(tuned.warnings)
    show_blocks([tuned.what_differs])
    show_differences(tuned.differences)
    for table in (tuned.comparison.guards, tuned.changes[:_MOST_SHOWN]):
        if len(table):
            print_table(list(table), table.values)
    attach = f"Attach it with: --controller {tuned.folder}\n" * tuned.confirmed
    print(f"\n{tuned.verdict}\n{attach}Report: {tuned.folder / REPORT}")
