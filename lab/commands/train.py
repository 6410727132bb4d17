from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from celltwin.lab.commands import options as o


def command(
    method: Annotated[
        str, Argument(help="conditioned, memo, memo-pd, finetune, ppo, ra, rs, pfa, planner or ddpg.")
    ],
    scenario: o.ScenarioName,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, results/METHOD-SCENARIO.")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Of the learner and its training days.")] = 0,
    budget: o.Budget = 1.0,
    objective: Annotated[list[str] | None, Option(help="A name or file.py:function. Repeatable.")] = None,
    preference: Annotated[
        list[str] | None, Option(help="For ppo and finetune, as 0.7 or 2:1:1. Repeatable.")
    ] = None,
    start: Annotated[
        Path | None, Option(metavar="DIR", help="The meta-policy that finetune starts from.")
    ] = None,
    option: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A hyperparameter. Repeatable.")
    ] = None,
    vary: o.Vary = None,
    window: Annotated[str, Option(help="Simulate this long for each control period, or off.")] = "1min",
    trace: o.Trace = None,
    sets: o.Sets = None,
    jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Train a controller. Repeat the command to resume it."""
    from celltwin.lab.learning.training import OBJECTIVES, train
    from celltwin.lab.output.folders import REPORT, RESULTS

    trained = train(
        method,
        scenario,
        out=out or RESULTS / f"{method}-{Path(scenario).stem}",
        seed=seed,
        budget=budget,
        objectives=objective or OBJECTIVES,
        preferences=preference or (),
        start=start,
        options=option,
        vary=vary,
        window=window,
        trace=trace,
        overrides=sets,
        jobs=jobs,
        overwrite=overwrite,
    )
    print(f"Attach it with: --controller {trained.folder}\nReport: {trained.folder / REPORT}")
