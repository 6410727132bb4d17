"""`celltwin reproduce`."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from celltwin.controllers.training import refuse_other_settings
from celltwin.data.errors import InputError, nearest_choice
from celltwin.lab.errors import require_extra
from celltwin.lab.folders import output_folder, plain, read_json, write_json
from celltwin.lab.sources import digest
from celltwin.lab.workers import Workers, open_workers

FORMAT, VERSION, RESULTS, PLAN = "celltwin-reproduction", 1, "results.json", "plan.json"
PAPERS = {"load-balancing": "balancing", "hvft": "hvft", "benchmark": "benchmark"}
WORK = "work"


def reproduce(
    paper: str,
    *,
    out: str | Path,
    budget: float = 1.0,
    seeds: int | None = None,
    trace: str | Path | None = None,
    overrides: Sequence[str] | None = None,
    overwrite: bool = False,
    jobs: int | Workers | None = None,
    cluster: str | None = None,
) -> dict[str, Any]:
    """Redraws a paper's tables and figures, and returns results.json. Repeating the call resumes it.

    `budget` scales all training. `seeds` is how many the scores are over.
    """
    if paper not in PAPERS:
        raise InputError(f"There is no {paper!r} to reproduce. {nearest_choice(paper, PAPERS)}")
    if not 0 < budget <= 100:
        raise InputError(f"--budget must be above 0 and at most 100, not {budget}.")
    if trace and paper != "hvft":
        raise InputError("--trace is for hvft.")
    if paper != "benchmark":
        require_extra("learn", "celltwin reproduce")
    study = import_module(f"{__package__}.{PAPERS[paper]}").Study(budget, seeds, trace, list(overrides or []))
    plan = {
        "format": FORMAT,
        "version": VERSION,
        "paper": paper,
        "budget": budget,
        "set": list(overrides or []),
    }
    plan["trace"] = trace and digest([Path(trace)])
    resume = Path(out, PLAN).exists()
    with (
        open_workers(jobs, cluster) as workers,
        output_folder(out, (RESULTS, PLAN, WORK), overwrite=overwrite, resume=resume) as folder,
    ):
        if (folder / PLAN).exists():
            refuse_other_settings(folder, read_json(folder / PLAN, FORMAT, VERSION), plan)
        write_json(folder / PLAN, plan)
        results = plain(plan | study.carry_out(folder / WORK, workers))
        write_json(folder / RESULTS, results)
        study.report(folder, results)
    return results
