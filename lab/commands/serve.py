from typing import TYPE_CHECKING, Annotated

from typer import Option

from celltwin.lab.commands import options as o
from celltwin.lab.commands.run import show

if TYPE_CHECKING:
    from celltwin.lab.runs.results import Run


def command(
    scenario: o.ScenarioName,
    listen: Annotated[
        str, Option(metavar="ADDRESS", help="Port 0 takes a free one.")
    ] = "tcp://127.0.0.1:5555",
    episodes: o.Episodes = None,
    role: Annotated[list[str] | None, Option(help="Wait for just these roles. Repeatable.")] = None,
    controllers: Annotated[int, Option(metavar="N", min=1, help="Wait for at least this many.")] = 1,
    key: o.Key = None,
    out: o.Out = None,
    seed: o.Seed = None,
    trace: o.Trace = None,
    sets: o.Sets = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Wait for outside controllers. Results are written with --out or --episodes 1."""
    from celltwin.lab.runs.serving import serve

    serve(
        scenario,
        listen,
        episodes=episodes,
        roles=role,
        controllers=controllers,
        key=key,
        out=o.out_or_new(out, overwrite, scenario) if episodes == 1 else out,
        seed=seed,
        trace=trace,
        overrides=sets,
        overwrite=overwrite,
        on_episode=show if episodes == 1 else _line,
    )


def _line(run: "Run") -> None:
    from celltwin.lab.output.console import as_text, show_warnings

    show_warnings(run.warnings)
    figures = ", ".join(f"{name} {as_text(value)}" for name, value in list(run.kpis.items())[:4])
    print(f"Seed {run.summary['seed']}: {figures}", flush=True)
