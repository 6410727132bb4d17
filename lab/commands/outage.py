from typing import Annotated

from typer import Option

from celltwin.lab.commands import options as o


def command(
    scenario: o.ScenarioName,
    cells: Annotated[
        list[str], Option(metavar="NAME", help="A site, sector, cell or carrier that fails. Repeatable.")
    ],
    at: Annotated[str, Option(help="busiest, 19:00, 2024-03-04T19:00 or 19h.")] = "busiest",
    duration: Annotated[str | None, Option(help="By default 1h, or the scenario's if that is less.")] = None,
    setting: Annotated[
        list[str] | None,
        Option(metavar="NAME[=LOW:HIGH]", help="What neighbours may move. By default, tilt. Repeatable."),
    ] = None,
    objective: Annotated[
        str | None,
        Option(help="As in tune. By default unserved_mb if much is, or else user_throughput_mbps."),
    ] = None,
    guard: Annotated[list[str] | None, Option(help="As in tune, against the outage. Repeatable.")] = None,
    runs: Annotated[int, Option(min=0, help="How many the search may use. With 0 there is none.")] = 144,
    seeds: o.Seeds = 10,
    out: o.Out = None,
    seed: o.Seed = None,
    trace: o.Trace = None,
    sets: o.Sets = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Say who takes a failed site's traffic, what is lost, and which tilts make up for it."""
    from celltwin.lab.outages.failing import outage
    from celltwin.lab.output.console import show_blocks, show_warnings
    from celltwin.lab.output.folders import REPORT
    from celltwin.lab.reports.outage import costs

    out = o.out_or_new(out, overwrite, "outage", scenario)
    result = outage(
        scenario,
        cells,
        at=at,
        duration=duration,
        settings=setting or (),
        objective=objective,
        guards=guard or (),
        runs=runs,
        seeds=seeds,
        seed=seed,
        trace=trace,
        overrides=sets,
        out=out,
        overwrite=overwrite,
        jobs=jobs,
        cluster=cluster,
    )
    show_warnings(result.warnings)
    show_blocks([costs(result), *[result.changes] * result.confirmed])
    print(f"{result.verdict}\nReport: {out / REPORT}")
