"""`celltwin tune`: settings that gain on an objective, and whether it is safe to act on them."""

from collections.abc import Sequence
from pathlib import Path

from celltwin.common.errors import InputError
from celltwin.lab.output.fingerprints import files_read
from celltwin.lab.output.folders import output_folder
from celltwin.lab.parallel.choosing import open_workers
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.refusals import NO_LOGS, refuse_keys, refuse_options
from celltwin.lab.runs.running import own_controllers
from celltwin.lab.studies.grid import check_runs
from celltwin.lab.studies.trial import prepare, seeds_from
from celltwin.lab.tuning.aims import Aims
from celltwin.lab.tuning.constants import Constants
from celltwin.lab.tuning.last_word import Tuned
from celltwin.lab.tuning.sleep import SleepTuning
from celltwin.twin.loader import Overrides, ScenarioSource, load_scenario, source_files

FILES = Constants.FILES
_RUNS = 480


def tune(
    scenario: ScenarioSource,
    *,
    out: str | Path,
    controller: str | None = None,
    objective: str | None = None,
    settings: Sequence[str] = (),
    guards: Sequence[str] = (),
    runs: int | None = None,
    seeds: int | Sequence[int] = 10,
    seed: int | None = None,
    role: str | None = None,
    trace: str | Path | None = None,
    overrides: Overrides = None,
    search_overrides: Overrides = None,
    overwrite: bool = False,
    jobs: int | Workers | None = None,
    cluster: str | None = None,
) -> Tuned:
    """Searches with about `runs` runs, shortens its list with up to half as many, and confirms on `seeds`.

    By default it moves the thesis' thresholds, or on a single carrier the cell offsets.
    `search_overrides`, a `focus` and a training window apply to the search alone, to make it cheaper.
    The scenario's controllers of other roles play throughout.

    With `controller="sleep"` it fits that rule's thresholds instead, and `changes` holds those.
    """
    refuse_keys(overrides, NO_LOGS)
    fixed = {"seed": "each generation draws its own", "controllers": "the search has the scenario's"}
    refuse_keys(search_overrides, NO_LOGS | fixed, "--search-set")
    if runs is not None and runs <= 0:
        raise InputError(f"--runs must be above 0, not {runs}.")
    check_runs(runs or 0)
    base = load_scenario(scenario, overrides, seed=seed, trace=trace)
    searched, numbers = load_scenario(base, search_overrides), seeds_from(base.seed, seeds, 2)
    study: Constants | SleepTuning
    if controller is None:
        aims = Aims("t_min_mbps" if objective is None else objective, guards)
        study = Constants(base, searched, aims, role or "balancer", settings, runs or _RUNS)
    else:
        given = {"--objective": objective not in (None, "energy_kwh"), "--setting": settings, "--role": role}
        refuse_options(given, "sleep is tuned for energy, in the cells of its own role")
        study = SleepTuning(base, searched, controller, guards, runs)
    present = own_controllers(base)
    inputs = [*source_files(scenario), *files_read(base, present), *files_read(searched)]
    with open_workers(jobs, cluster) as workers:
        prepare(base, present, workers)
        with output_folder(out, study.FILES, overwrite=overwrite, inputs=inputs) as folder:
            return study.carry_out(folder, Path(out), numbers, workers)
