"""`celltwin plan`: each cell's month of congestion, and the cheapest fixes that hold a target."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from celltwin.common.files import replace_file
from celltwin.data.tidy import write_table
from celltwin.lab.calibration import calibrating
from celltwin.lab.output.console import progress
from celltwin.lab.output.fingerprints import files_read
from celltwin.lab.output.folders import output_folder, read_json, write_json
from celltwin.lab.parallel.choosing import open_workers
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.planning.busy_hour import BusyHour, Upgrades, grown
from celltwin.lab.planning.congestion import congestion, months_to_run
from celltwin.lab.planning.costs import read_offers, table_of, usual_offers
from celltwin.lab.planning.growth import Growth, growth_of
from celltwin.lab.planning.result import COSTS, Plan
from celltwin.lab.planning.search import Search
from celltwin.lab.planning.strain import USUAL_TARGET, Anchor, Look, Looker, Target
from celltwin.lab.planning.tables import by_sector, fixes_of, outlook
from celltwin.lab.planning.verdict import notes, verdict
from celltwin.lab.refusals import NO_LOGS, check_overwrite, refuse_keys
from celltwin.lab.runs.running import own_controllers
from celltwin.lab.studies.stretches import without_shortcuts
from celltwin.lab.studies.trial import seeds_from
from celltwin.twin.loader import Overrides, ScenarioSource, dump_scenario, load_scenario, source_files
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario

FORMAT, VERSION = "celltwin-plan", 1
FILE, SCENARIO = "plan.json", "scenario.toml"
_TABLES = ("congestion.parquet", "congestion.csv", "fixes.parquet", "fixes.csv", "sectors.csv")
_SHORTCUTS = dict.fromkeys(
    ("focus", "training_window", "zoom_at", "fidelity"), "a plan runs the whole network, at flow"
)


def plan(
    scenario: ScenarioSource,
    *,
    growth: float | str | None = None,
    history: str | Path | None = None,
    months: int = 24,
    target: str | float = USUAL_TARGET,
    costs: str | Path | pd.DataFrame | None = None,
    seeds: int = 6,
    seed: int | None = None,
    trace: str | Path | None = None,
    overrides: Overrides = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    jobs: int | Workers | None = None,
    cluster: str | None = None,
) -> Plan:
    """`growth` is a year's, or else `history` is a file of traffic to take it from.

    `target` is as "prb_utilisation<=0.8" or "user_throughput_mbps>=5".
    `costs` is an edited costs.csv, or such a DataFrame.
    """
    check_overwrite(out, overwrite)
    refuse_keys(overrides, NO_LOGS | _SHORTCUTS)
    aim = Target.parse(target)
    base = without_shortcuts(load_scenario(scenario, overrides, seed=seed, trace=trace))
    resolved = resolve_scenario(base)
    rate = growth_of(resolved, growth, Path(history) if history else None, months)
    table = Path(costs) if isinstance(costs, str) else costs
    offers = usual_offers(resolved) if table is None else read_offers(table, resolved)
    file = table if isinstance(table, Path) else None
    numbers = seeds_from(base.seed, 2 * seeds)
    busy = BusyHour(base)
    inputs = [
        *source_files(scenario),
        *files_read(base, own_controllers(base)),
        *filter(None, (history, file)),
    ]
    edited = bool(out and file and Path(out, COSTS).exists() and file.samefile(Path(out, COSTS)))
    writes = [FILE, SCENARIO, *_TABLES, *[COSTS] * (not edited)]
    with (
        open_workers(jobs, cluster) as workers,
        output_folder(out, writes, overwrite=overwrite, inputs=inputs) if out else nullcontext() as folder,
    ):
        study = _Study(busy, rate, months_to_run(rate, months), Looker(aim, workers), numbers[:seeds])
        idle = study.looks({month: {} for month in study.months}, "If nothing is done")
        anchor = study.anchor(scenario, base, idle[0])
        search = Search(idle[0], offers, rate, anchor, aim)
        states = study.search(search)
        confirmed = study.looks(states, "Confirming", numbers[seeds:])
        sectors = by_sector(search, study.months, confirmed, aim)
        result = Plan(
            "",
            congestion(idle, study.months, anchor, rate, aim),
            fixes_of(search, sectors, aim),
            sectors,
            table_of(offers),
            outlook(study.months, idle, study.looks(states, "")),
            grown(base, rate.factor(months), search.upgrades()),
            aim,
            Path(out) if out else None,
        )
        result.verdict = verdict(result, search, rate, months)
        result.notes = list(notes(result, rate, anchor, idle[0], usual_costs=costs is None))
        if folder:
            _write(folder, result, base, months, writes)
    return result


@dataclass(frozen=True)
class _Study:
    busy: BusyHour
    growth: Growth
    months: list[int]
    looker: Looker
    seeds: list[int]
    _latest: dict[int, tuple[Upgrades, Look]] = field(default_factory=dict)
    """By month, on `seeds`."""

    def looks(self, states: Mapping[int, Upgrades], label: str, seeds: Sequence[int] = ()) -> list[Look]:
        """Of each month's demand, with that month's upgrades."""
        known = {} if seeds else self._latest
        new = {month: own for month, own in states.items() if month not in known or known[month][0] != own}
        scenarios = [self.busy.scenario(self.growth.factor(month), own) for month, own in new.items()]
        looks = self.looker.at(scenarios, seeds or self.seeds, label) if new else []
        known |= {month: (own, look) for (month, own), look in zip(new.items(), looks, strict=True)}
        return [known[month][1] for month in states]

    def anchor(self, source: ScenarioSource, base: Scenario, today: Look) -> Anchor:
        """The counters are set against the calibration as it was, so that a change made since still shows."""
        files = (one for one in source_files(source) if one.name == calibrating.SCENARIO)
        if not (path := next((one for one in files if one.with_name(calibrating.FILE).is_file()), None)):
            return Anchor.none()
        stored = read_json(path.with_name(calibrating.FILE), calibrating.FORMAT, calibrating.VERSION)
        if not stored.get("busy_hours"):
            return Anchor.none()
        measured = pd.DataFrame(stored["busy_hours"]).set_index("cell")
        if (fitted := without_shortcuts(load_scenario(path, seed=base.seed))) != base:
            unit = np.ones(len(resolve_scenario(fitted).layout.sector_names))
            (today,) = self.looker.at([BusyHour(fitted).scenario(unit, {})], self.seeds, "As calibrated")
        return Anchor.of(measured, today, self.looker.target)

    def search(self, search: Search) -> dict[int, Upgrades]:
        """Returns what stands in each month."""
        states = {}
        with progress("Finding fixes", len(self.months)) as advance:
            for month in self.months:

                def look_at(upgrades: Upgrades, month: int = month) -> Look:
                    return self.looks({month: upgrades}, "")[0]

                search.settle(month, self.months[-1], look_at(search.upgrades()), look_at)
                states[month] = search.upgrades()
                advance()
        return states


def _write(folder: Path, result: Plan, base: Scenario, months: int, writes: Sequence[str]) -> None:
    from celltwin.lab.reports.plan import write_plan_report

    for name in (name for name in writes if name not in (FILE, SCENARIO)):
        write_table(getattr(result, Path(name).stem), folder / name)
    replace_file(folder / SCENARIO, dump_scenario(result.scenario, result.folder).encode())
    content = {"format": FORMAT, "version": VERSION, "verdict": result.verdict, "notes": result.notes}
    content |= {"target": vars(result.target), "months": months, "cost": result.fixes["cost"].sum()}
    write_json(folder / FILE, content | {"outlook": result.outlook.to_dict("records")})
    write_plan_report(folder, result, resolve_scenario(base).layout, months)
