from pathlib import Path
from typing import Annotated

from typer import Option

from celltwin.lab.commands import options as o


def command(
    scenario: o.ScenarioName,
    vary: o.Vary = None,
    controller: o.Controllers = None,
    seeds: o.Seeds = 1,
    by_cell: Annotated[bool, Option("--by-cell", help="Also write a row for each cell of each run.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, results/sweep-SCENARIO.")] = None,
    seed: o.Seed = None,
    trace: o.Trace = None,
    sets: o.Sets = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run a grid over scenario keys, controllers and seeds. Repeat the command to resume it."""
    from celltwin.lab.errors import WorkError
    from celltwin.lab.output.console import show_blocks, show_warnings
    from celltwin.lab.output.folders import REPORT, RESULTS
    from celltwin.lab.studies.by_cell import BY_CELL
    from celltwin.lab.studies.sweeping import TABLE, describe_varied, sweep

    out = out or RESULTS / f"sweep-{Path(scenario).stem}"
    table = sweep(
        scenario,
        vary,
        controllers=controller or (),
        seeds=seeds,
        seed=seed,
        by_cell=by_cell,
        trace=trace,
        overrides=sets,
        out=out,
        overwrite=overwrite,
        jobs=jobs,
        cluster=cluster,
    )
    show_warnings(table.attrs["warnings"])
    show_blocks(describe_varied(table))
    print(
        f"{table.attrs['runs']} runs, {table.attrs['reused']} of them from before.\nTable: "
        f"{out / (BY_CELL if by_cell else TABLE)}\nReport: {out / REPORT}"
    )
    if len(errors := table["error"].dropna()):
        raise WorkError(
            f"{len(errors)} runs failed, and the table's `error` column says why. The first: {errors.iloc[0]}"
        )
