"""`celltwin plan`: each cell's month of congestion, and the cheapest fixes that hold a target."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from celltwin.common.errors import some
from celltwin.common.files import replace_file
from celltwin.data.tidy import write_table
from celltwin.lab.calibration import calibrating
from celltwin.lab.output.console import progress
from celltwin.lab.output.fingerprints import files_read
from celltwin.lab.output.folders import output_folder, read_json, write_json
from celltwin.lab.parallel.choosing import open_workers
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.planning.busy_hour import WHOLE_NETWORK, BusyHour, Upgrades, grown
from celltwin.lab.planning.congestion import congestion, months_to_run
from celltwin.lab.planning.costs import read_offers, table_of, usual_offers
from celltwin.lab.planning.growth import MOST_MONTHS, Growth, growth_of
from celltwin.lab.planning.result import Plan
from celltwin.lab.planning.search import Search
from celltwin.lab.planning.strain import USUAL_TARGET, Anchor, Look, Looker, Target
from celltwin.lab.refusals import NO_LOGS, check_overwrite, refuse_keys
from celltwin.lab.runs.running import own_controllers
from celltwin.lab.studies.doubts import fit_note
from celltwin.lab.studies.statistics import interval
from celltwin.lab.studies.trial import seeds_from
from celltwin.twin.loader import Overrides, ScenarioSource, dump_scenario, load_scenario, source_files
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario

FORMAT, VERSION = "celltwin-plan", 1
FILE, SCENARIO, COSTS = "plan.json", "scenario.toml", "costs.csv"
_TABLES = ("congestion.parquet", "congestion.csv", "fixes.parquet", "fixes.csv", "sectors.csv")
HOLDS, TOO_CLOSE, MISSES = "holds", "too close to tell", "misses"
_SHORTCUTS = dict.fromkeys((*WHOLE_NETWORK, "fidelity"), "a plan runs the whole network, at flow")


def plan(
    scenario: ScenarioSource,
    *,
    growth: float | str | None = None,
    history: str | Path | None = None,
    months: int = 24,
    target: str = USUAL_TARGET,
    costs: str | Path | None = None,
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

    `target` is as "prb_utilisation<=0.8" or "user_throughput_mbps>=5". `costs` is an edited costs.csv.
    """
    check_overwrite(out, overwrite)
    refuse_keys(overrides, NO_LOGS | _SHORTCUTS)
    aim = Target.parse(target)
    base = load_scenario(load_scenario(scenario, overrides, seed=seed, trace=trace), WHOLE_NETWORK)
    resolved = resolve_scenario(base)
    rate = growth_of(resolved, growth, Path(history) if history else None, months)
    offers = read_offers(Path(costs), resolved) if costs else usual_offers(resolved)
    numbers = seeds_from(base.seed, 2 * seeds)
    busy = BusyHour(base)
    inputs = [
        *source_files(scenario),
        *files_read(base, own_controllers(base)),
        *filter(None, (history, costs)),
    ]
    edited = bool(out and costs and Path(out, COSTS).exists() and Path(costs).samefile(Path(out, COSTS)))
    writes = [FILE, SCENARIO, *_TABLES, *[COSTS] * (not edited)]
    with (
        open_workers(jobs, cluster) as workers,
        output_folder(out, writes, overwrite=overwrite, inputs=inputs) if out else nullcontext() as folder,
    ):
        study = _Study(busy, rate, months_to_run(rate, months), Looker(aim, workers), numbers[:seeds])
        idle = study.looks({month: {} for month in study.months}, "If nothing is done")
        anchor = study.anchor(scenario, base, idle[0])
        search = Search(idle[0], offers, rate, anchor, aim)
        states = study.search(search, idle)
        confirmed = study.looks(states, "Confirming", numbers[seeds:])
        sectors = _by_sector(search, study.months, confirmed, aim)
        result = Plan(
            "",
            congestion(idle, study.months, anchor, rate, aim),
            _fixes(search, sectors, aim),
            sectors,
            table_of(offers),
            _outlook(study.months, idle, confirmed),
            grown(base, rate.factor(months), search.upgrades()),
            aim,
            Path(out) if out else None,
        )
        result.verdict = _sentence(result, rate, months)
        result.notes = _notes(result, base, rate, anchor, idle[0], usual_costs=not costs)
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

    def looks(self, states: Mapping[int, Upgrades], label: str, seeds: Sequence[int] = ()) -> list[Look]:
        """Of each month's demand, with that month's upgrades."""
        scenarios = [self.busy.scenario(self.growth.factor(month), own) for month, own in states.items()]
        return self.looker.at(scenarios, seeds or self.seeds, label)

    def anchor(self, source: ScenarioSource, base: Scenario, today: Look) -> Anchor:
        """The counters are set against the calibration as it was, so that a change made since still shows."""
        files = (one for one in source_files(source) if one.name == calibrating.SCENARIO)
        if not (path := next((one for one in files if one.with_name(calibrating.FILE).is_file()), None)):
            return Anchor.none()
        stored = read_json(path.with_name(calibrating.FILE), calibrating.FORMAT, calibrating.VERSION)
        if not stored.get("busy_hours"):
            return Anchor.none()
        measured = pd.DataFrame(stored["busy_hours"]).set_index("cell")
        if (fitted := load_scenario(path, WHOLE_NETWORK, seed=base.seed)) != base:
            unit = np.ones(len(resolve_scenario(fitted).layout.sector_names))
            (today,) = self.looker.at([BusyHour(fitted).scenario(unit, {})], self.seeds, "As calibrated")
        return Anchor.of(measured, today, self.looker.target)

    def search(self, search: Search, idle: Sequence[Look]) -> dict[int, Upgrades]:
        """Returns what stands in each month."""
        states = {}
        with progress("Finding fixes", len(self.months)) as advance:
            for month, untouched in zip(self.months, idle, strict=True):

                def look_at(upgrades: Upgrades, month: int = month) -> Look:
                    return self.looks({month: upgrades}, "")[0]

                so_far = search.upgrades()
                search.settle(month, self.months[-1], look_at(so_far) if so_far else untouched, look_at)
                states[month] = search.upgrades()
                advance()
        return states


def _by_sector(search: Search, months: Sequence[int], looks: Sequence[Look], target: Target) -> pd.DataFrame:
    """Each sector's worst cell under the plan, on seeds that the search never met."""
    rows = []
    for month, look in zip(months, looks, strict=True):
        layout, strain = look.resolved.layout, search.strain(look, month)
        for name, cells in zip(layout.sector_names, layout.cells_of_sector, strict=True):
            worst = cells[strain[:, cells].mean(axis=0).argmax()]
            span = interval(strain[:, worst])
            verdict = HOLDS if span.mean <= 1 else MISSES if span.low > 1 else TOO_CLOSE
            rows.append(
                (month, name, layout.cell_names[worst], float(target.value(np.array(span.mean))), verdict)
            )
    return pd.DataFrame(rows, columns=["month", "sector", "worst_cell", target.counter, "target"])


def _fixes(search: Search, sectors: pd.DataFrame, target: Target) -> pd.DataFrame:
    confirmed, rows = sectors.set_index(["month", "sector"]), []
    for name, own in search.sectors.items():
        for step in own.steps:
            band, then = step.offer.band, confirmed.loc[step.run_month, name]
            rows.append(
                (
                    *(step.month, name, step.offer.fix, step.cost),
                    *((band.name, band.bandwidth_mhz) if band else ("", np.nan)),
                    *(step.run_month, then[target.counter], then["target"]),
                    _as_variant(name, step.after.keys_beyond(step.before)),
                )
            )
    kinds = {"month": int, "sector": str, "fix": str, "cost": float, "carrier": str, "bandwidth_mhz": float}
    kinds |= {"confirmed_at_month": int, target.counter: float, "target": str, "variant": str}
    table = pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
    return table.sort_values("month", kind="stable", ignore_index=True)


def _as_variant(sector: str, keys: Mapping[str, Any]) -> str:
    def key(name: str) -> str:
        return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else f'"{name}"'

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key(name)}={text(own)}" for name, own in value.items()) + "}"
        return "true" if value is True else f"{value:g}"

    return "; ".join(f"sectors.{key(sector)}.{name}={text(value)}" for name, value in keys.items())


def _outlook(months: Sequence[int], idle: Sequence[Look], planned: Sequence[Look]) -> pd.DataFrame:
    names = ("user_throughput_mbps", "user_p5_mbps", "prb_utilisation", "coverage")
    rows = [
        {"arm": arm, "month": month} | {name: look.kpi(name) for name in names}
        for arm, looks in (("if nothing is done", idle), ("with the plan", planned))
        for month, look in zip(months, looks, strict=True)
    ]
    return pd.DataFrame(rows)


def _sentence(result: Plan, growth: Growth, months: int) -> str:
    month, fixes, sectors = result.congestion["month"], result.fixes, result.sectors
    rates = " to ".join(
        dict.fromkeys(f"{100 * one:.0f}" for one in (growth.yearly.min(), growth.yearly.max()))
    )
    text = (
        f"The target is {result.target}. Of {len(month):,} cells, {(month == 0).sum():,} miss it today, and "
        f"{month.notna().sum():,} by month {months} if demand grows by {rates} % a year and nothing is done."
    )
    if len(fixes):
        text += (
            f" The plan has {len(fixes):,} fix{'es' * (len(fixes) > 1)} in {fixes['sector'].nunique():,} of "
            f"{sectors['sector'].nunique():,} sectors, and costs {fixes['cost'].sum():,.0f}, "
            f"of which {fixes['cost'][fixes['month'] == 0].sum():,.0f} now."
        )
    missing = sectors["sector"][sectors["target"] == MISSES].unique().tolist()
    close = (
        sectors["sector"][(sectors["target"] == TOO_CLOSE) & ~sectors["sector"].isin(missing)]
        .unique()
        .tolist()
    )
    if missing:
        text += f" It does not hold the target in {some(missing)}: offer more in {COSTS}, or add a site."
    if close:
        text += f" On fresh seeds it is too close to tell in {some(close)}."
    return text + " On fresh seeds, every sector holds the target." * (not missing and not close)


def _notes(
    result: Plan, base: Scenario, growth: Growth, anchor: Anchor, today: Look, *, usual_costs: bool
) -> list[str]:
    notes = [*growth.notes, *fit_note(today.twins, has_twins=bool(base.fit.twins))]
    if len(anchor.factor):
        notes.append(
            "Each cell starts from its measured busy hour, and the twin says how it fills from there."
        )
    elif base.is_calibrated:
        notes.append("The calibration has no measured busy hours, so each cell starts from the twin's.")
    due, fixed = (table.groupby("sector")["month"].min() for table in (result.congestion, result.fixes))
    holding = result.sectors["target"].eq(HOLDS).groupby(result.sectors["sector"]).all()
    due = due.dropna()
    if relieved := due.index[
        (fixed.reindex(due.index, fill_value=MOST_MONTHS + 1) > due) & holding[due.index]
    ].tolist():
        notes.append(
            f"The neighbours' fixes take traffic or interference from {some(relieved)}, and so defer its own."
        )
    if set(fixed.index) - set(due.index):
        own = "" if any(today.twins) else ", or misses it on the scenario's own seed"
        notes.append(f"A sector also gets a fix if it comes within chance of missing the target{own}.")
    if usual_costs and len(result.fixes):
        notes.append(f"Costs and spectrum are assumed. Edit {COSTS}, and give it with --costs.")
    built = resolve_scenario(result.scenario).layout
    if any(plan.new and plan.band.air.nr for plan in built.plans):
        notes.append("Phones that can use NR are those that the groups' nr_mode and aggregating_share say.")
    if doubted := [
        plan.name for plan in built.plans if plan.name in base.fit.unexplained and plan.sector in fixed
    ]:
        notes.append(f"The fixes rest on {some(doubted)}, which the twin does not explain.")
    return [*notes, *base.caveats]


def _write(folder: Path, result: Plan, base: Scenario, months: int, writes: Sequence[str]) -> None:
    from celltwin.lab.reports.plan import write_plan_report

    for name in (name for name in writes if name not in (FILE, SCENARIO)):
        write_table(getattr(result, Path(name).stem), folder / name)
    replace_file(folder / SCENARIO, dump_scenario(result.scenario, result.folder).encode())
    content = {"format": FORMAT, "version": VERSION, "verdict": result.verdict, "notes": result.notes}
    content |= {"target": vars(result.target), "months": months, "cost": result.fixes["cost"].sum()}
    write_json(folder / FILE, content | {"outlook": result.outlook.to_dict("records")})
    write_plan_report(folder, result, resolve_scenario(base).layout, months)
