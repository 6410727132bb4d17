from typing import TYPE_CHECKING

from celltwin.lab.commands import options as o

if TYPE_CHECKING:
    from celltwin.lab.runs.results import Run


def command(
    scenario: o.ScenarioName,
    controller: o.Controllers = None,
    out: o.Out = None,
    seed: o.Seed = None,
    trace: o.Trace = None,
    sets: o.Sets = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run a scenario, with each controller as a process of its own."""
    from celltwin.lab.runs.running import run

    out = o.out_or_new(out, overwrite, scenario)
    show(run(scenario, controller, out=out, seed=seed, trace=trace, overrides=sets, overwrite=overwrite))


def show(run: "Run") -> None:
    from celltwin.lab.output.console import print_table, show_warnings
    from celltwin.lab.output.folders import REPORT

    summary = run.summary
    show_warnings(run.warnings)
    for note in summary["notes"]:
        print(note)
    print_table(["KPI", "value"], run.kpis.items())
    for role, periods in summary["unattended_periods"].items():
        print(f"The role {role} had no controller for {periods} periods.")
    print(
        f"Simulated {summary['simulated_s']:,g} s in {summary['wall_s']:.1f} s, with seed {summary['seed']}."
    )
    if run.folder:
        print(f"Report: {run.folder / REPORT}")
