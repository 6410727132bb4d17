"""`celltwin outage`: what it costs if some cells fail, and what makes up for it."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from celltwin.common.errors import InputError
from celltwin.common.files import replace_file
from celltwin.data.tidy import write_table
from celltwin.lab.outages import compensation, losses
from celltwin.lab.outages.outcome import CHANGES, FILES, SCENARIO, SUMMARY, TRAFFIC, Outage
from celltwin.lab.output.fingerprints import files_read
from celltwin.lab.output.folders import output_folder, write_json
from celltwin.lab.parallel.choosing import open_workers
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.refusals import NO_LOGS, check_overwrite, named_keys, refuse_keys, refuse_options
from celltwin.lab.runs.running import own_controllers
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.by_cell import THROUGHPUT
from celltwin.lab.studies.comparing import differences, notes_on_fit, prepare_arms, runs_table, score_setups
from celltwin.lab.studies.grid import check_runs
from celltwin.lab.studies.stretches import BUSIEST, stretch_of, without_shortcuts
from celltwin.lab.studies.trial import Score, check_seed, seeds_from, warnings_of
from celltwin.lab.tuning.aims import Aims
from celltwin.lab.tuning.space import Space
from celltwin.twin.loader import Overrides, ScenarioSource, dump_scenario, load_scenario, source_files
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario

FORMAT, VERSION = "celltwin-outage", 1
_IDLE = NO_LOGS | dict.fromkeys(("focus", "training_window"), "an outage is judged on the whole network")


def outage(
    scenario: ScenarioSource,
    cells: str | Sequence[str],
    *,
    at: str = BUSIEST,
    duration: str | None = None,
    settings: Sequence[str] = (),
    objective: str | None = None,
    guards: Sequence[str] = (),
    runs: int = 144,
    seeds: int | Sequence[int] = 10,
    seed: int | None = None,
    trace: str | Path | None = None,
    overrides: Overrides = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    jobs: int | Workers | None = None,
    cluster: str | None = None,
) -> Outage:
    """`cells` are names of cells, sectors, sites or carriers, with * and ?. They fail together.

    `settings`, `objective`, `guards` and `runs` are `tune`'s, on the cells that take the traffic. By default
    it moves their tilts by a few degrees. With no `runs`, it seeks no compensation.
    """
    check_overwrite(out, overwrite)
    check_seed(seed, seeds, overrides)
    refuse_keys(overrides, _IDLE)
    if runs < 0:
        raise InputError(f"--runs must be 0 or more, not {runs}.")
    check_runs(runs)
    if not runs:
        refuse_options({"--setting": settings, "--objective": objective, "--guard": guards}, "--runs is 0")
    base = without_shortcuts(load_scenario(scenario, overrides, seed=seed, trace=trace))
    if "fidelity" not in named_keys(overrides) and base.link.scheduler != "best_cqi":
        base = load_scenario(base, {"fidelity": "flow"})
    intact, names = stretch_of(base, at, duration), [cells] if isinstance(cells, str) else list(cells)
    failed, broken = _fail(intact, names)
    present, numbers = own_controllers(base), seeds_from(base.seed, seeds, 3)
    arms = [Arm(losses.AS_IS, intact, present), Arm(losses.OUTAGE, broken, present)]
    # These refuse bad input before any work.
    Aims(objective or THROUGHPUT, guards)
    if settings:
        Space(compensation.with_role(intact, failed[:1]), compensation.ROLE, settings)
    with ExitStack() as stack:
        workers = stack.enter_context(open_workers(jobs, cluster))
        setups, inputs = prepare_arms(arms, workers), [*source_files(scenario), *files_read(base, present)]
        folder = out and stack.enter_context(output_folder(out, FILES, overwrite=overwrite, inputs=inputs))
        pilot = compensation.pilot(arms, failed, workers)
        scores, tuned = dict[str, list[Score]]({arm.name: [] for arm in arms}), None
        if runs and pilot.neighbours:
            safe = compensation.safe_tilts(broken, pilot.neighbours)
            moved, ranges = (pilot.neighbours, settings) if settings else safe
            search = pilot.aims(objective, guards) | {"settings": ranges, "runs": runs}
            tuned = compensation.compensate(broken, failed, moved, **search, seeds=numbers, jobs=workers)
            # Its last word has played the outage on these seeds.
            scores[losses.OUTAGE], compensated = tuned.comparison.scores.values()
            del setups[losses.OUTAGE]
        scores |= score_setups(setups, numbers, workers, "Comparing", by_cell=True)
        losses.check_down(scores[losses.OUTAGE], failed)
        notes = notes_on_fit(arms, scores, differences(runs_table(scores, numbers)), THROUGHPUT)
        if tuned and tuned.confirmed:
            arms.append(Arm(losses.COMPENSATED, compensation.with_changes(broken, tuned.changes), present))
            scores[losses.COMPENSATED] = compensated
        gauge, before = losses.Gauge(intact, failed, pilot.neighbours), scores[losses.AS_IS]
        measured = {arm.name: gauge.of(arm.scenario, scores[arm.name]) for arm in arms}
        users = [
            score.cells.loc[failed, ["connected_users", "idle_users"]].to_numpy().sum() for score in before
        ]
        result = Outage(
            ", ".join(names),
            failed,
            pilot.neighbours,
            losses.traffic_table(arms, scores, failed),
            losses.effects_table(measured, [score.twin for score in before]),
            float(np.mean(users)),
            [*notes, *intact.caveats],
            warnings_of({losses.AS_IS: before}),
            Path(out) if out else None,
            tuned,
            arms,
        )
        if folder:
            _write(Path(folder), result, numbers)
    return result


def _fail(scenario: Scenario, names: list[str]) -> tuple[list[str], Scenario]:
    """The cells of these names that are on, and the scenario without them."""
    resolved = resolve_scenario(scenario)
    chosen = resolved.layout.select(names, "--cells")
    on = losses.radio_of(scenario).beams.level_mw > 0
    if not on[chosen].any():
        raise InputError("--cells: name a cell that is on at that time, or give another --at.")
    failed = [resolved.layout.cell_names[c] for c in chosen if on[c]]
    return failed, load_scenario(scenario, {"cells": {name: {"on": False} for name in names}})


def _write(folder: Path, result: Outage, seeds: list[int]) -> None:
    from celltwin.lab.reports.outage import write_outage_report

    write_table(result.traffic, folder / TRAFFIC)
    write_table(result.changes, folder / CHANGES)
    replace_file(folder / SCENARIO, dump_scenario(result.arms[-1].scenario, result.folder).encode())
    content = {"format": FORMAT, "version": VERSION, "verdict": result.verdict, "warnings": result.warnings}
    about = {
        "from": result.begins,
        "duration": result.duration,
        "seeds": seeds,
        "confirmed": result.confirmed,
    }
    tables = {"effects": result.effects, "changes": result.changes}
    tables["candidate"] = result.tuned.candidate if result.tuned else result.changes
    records = {name: table.to_dict("records") for name, table in tables.items()}
    cells = {"failed": result.failed, "neighbours": result.neighbours}
    write_json(folder / SUMMARY, {**content, **about, **cells, **records})
    write_outage_report(folder, result)
