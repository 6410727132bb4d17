"""What a verdict must say of a calibration: whether its interval covers the fit, and what it rests on."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from celltwin.common.errors import some
from celltwin.lab.studies.arms import Arm
from celltwin.lab.studies.profiles import CELL_SUMS
from celltwin.lab.studies.trial import FEWEST_SEEDS_FOR_TWINS, Score
from celltwin.twin.resolved import ResolvedScenario, resolve_scenario
from celltwin.twin.scenario import Scenario

Touch = tuple[str, str]
"""A cell, and the setting that is changed in it. That is blank for a change of its radio or its users."""

GOOD_PART = 0.25
OF_CONTROLLED = frozenset({"t_min_mbps", "t_std_mbps"})
_SWITCHES = ("on", "sleep")
_THROUGHPUT = "user_throughput_mbps"
# No cell has a part in these KPIs, so the nearest that can be split stands in.
_STAND_INS = {"user_p5_mbps": _THROUGHPUT, "unserved_mb": "dropped_mb"}


def fit_note(twins: Iterable[int], *, has_twins: bool) -> list[str]:
    """Given the twin of each run, where 0 is the best fit."""
    used = set(twins)
    if not (count := len(used - {0})):
        more = f"This is the best fit alone. With {FEWEST_SEEDS_FOR_TWINS} seeds, intervals cover the fit."
        return [more] * has_twins
    note = f"Intervals cover the fit as well as the seeds, from {count} plausible twins."
    return [note, *["A scenario without fit.twins ran as it is."] * (0 in used)]


def explain_parts(differences: pd.DataFrame) -> list[str]:
    """For a report that shows this table."""
    text = (
        "The intervals cover the fit as well as the seeds. fit_sd is how much a difference varies between "
        "plausible twins, which more seeds do not lessen, and seeds_sd how much between the seeds of one."
    )
    return [text] * ("fit_sd" in differences)


def doubts_about(
    first: Arm,
    other: Arm,
    scores: tuple[Sequence[Score], Sequence[Score]],
    kpi: str,
    *,
    decided: bool,
    tuned: Sequence[Touch] | None = None,
) -> list[str]:
    """A sentence for each way in which the verdict on `other` rests on what its calibration left open.

    `decided` says that the interval of the difference in `kpi` leaves out zero.
    """
    fits = first.scenario.fit, other.scenario.fit
    if not any(fit.unexplained or fit.assumed or fit.guessed_mhz for fit in fits):
        return []
    before, after = resolve_scenario(first.scenario), resolve_scenario(other.scenario)
    sector_of = {plan.name: plan.sector for own in (before, after) for plan in own.layout.plans}
    named = {name.casefold() for fit in fits for name in fit.unexplained}
    unexplained = [cell for cell in sector_of if cell.casefold() in named]

    touches = set(_changed(before, after) if tuned is None else tuned)
    if tuned is None and list(first.controllers) != list(other.controllers):
        touches.update(*(score.touched for own in scores for score in own))
    sectors, settings = {sector_of[cell] for cell, _ in touches}, {n.partition(".")[0] for _, n in touches}
    controlled = {own.layout.cell_names[c] for own in (before, after) for c in own.controlled}
    stand_in = _STAND_INS.get(kpi, kpi)
    reasons = {
        "the change is made there or in the same sector": [c for c in unexplained if sector_of[c] in sectors],
        f"{kpi} is over the controlled cells": [
            cell for cell in unexplained if kpi in OF_CONTROLLED and cell in controlled
        ],
        f"a good part of the difference in {stand_in} arises there": _carrying(
            unexplained, scores, stand_in, decided=decided
        ),
    }
    start, doubts = f'The verdict on "{other.name}" rests on', []
    if cells := list(dict.fromkeys(cell for own in reversed(reasons.values()) for cell in own)):
        why = "; ".join(reason for reason, own in reasons.items() if own)
        doubts.append(f"{start} {some(cells)}, which the twin does not explain: {why}.")
    if assumed := sorted(settings & {name for fit in fits for name in fit.assumed}):
        values = "value was" if len(assumed) == 1 else "values were"
        doubts.append(f"{start} {', '.join(assumed)}, whose present {values} assumed.")
    # A width that equals the best fit's is still a change in some of the other twins.
    stated = {name for name, _ in _stated_widths(first.scenario) ^ _stated_widths(other.scenario)}
    guessed = {name for fit in fits for name in fit.guessed_mhz}
    reshaped = _reshaped(before, after, touches)
    if carriers := sorted(name for name in guessed if name in reshaped or name.casefold() in stated):
        doubts.append(f"{start} the present width of {some(carriers)}, which was guessed.")
    return doubts


def _stated_widths(scenario: Scenario) -> set[tuple[str, float]]:
    given = [(name, carrier.bandwidth_mhz) for name, carrier in scenario.carriers.items()]
    given += [pair for sector in scenario.sectors.values() for pair in sector.carriers.items()]
    return {(name.casefold(), mhz) for name, mhz in given if mhz}


def _reshaped(before: ResolvedScenario, after: ResolvedScenario, touches: set[Touch]) -> set[str]:
    """The carriers that change their width, and all those of a sector that gains or loses one."""
    old, new = ({plan.name: plan for plan in own.layout.plans} for own in (before, after))
    switched = {cell for cell, setting in touches if setting in _SWITCHES} | (old.keys() ^ new.keys())
    sectors = {plan.sector for cell, plan in (old | new).items() if cell in switched}
    return {
        plan.band.name
        for cell, plan in old.items()
        if plan.sector in sectors or plan.band.bandwidth_mhz != new[cell].band.bandwidth_mhz
    }


def _changed(before: ResolvedScenario, after: ResolvedScenario) -> Iterator[Touch]:
    """It compares what the scenarios come to, so it does not matter by which keys a variant got there."""
    old, new = (set(_facts(own)) for own in (before, after))
    shared = set(before.layout.cell_names) & set(after.layout.cell_names)
    for cell, setting, _ in old ^ new:
        # A cell or carrier that only one of them has is no change of any setting.
        same_setting = cell in shared and setting in before.values and setting in after.values
        if same_setting or not setting:
            yield cell, setting


def _facts(resolved: ResolvedScenario) -> Iterator[tuple[str, str, Any]]:
    """All that a scenario says of particular cells, as cell, setting and value."""
    scenario, layout, names = resolved.scenario, resolved.layout, resolved.layout.cell_names
    for plan in layout.plans:
        yield plan.name, "", (plan.band, plan.place_m, plan.azimuth_deg, plan.height_m)
    for setting, values in resolved.values.items():
        yield from ((cell, setting, value) for cell, value in zip(names, values.tolist(), strict=True))
    for cells, changed, spells in resolved.planned:
        when = hash(tuple(spells))
        yield from ((names[c], setting, (value, when)) for c in cells for setting, value in changed.items())
    local: list[Any] = [*scenario.ues.values(), *scenario.demand.areas, *scenario.demand.events]
    for users in local:
        chosen = layout.select(users.sectors)
        if len(chosen) < len(names):  # More demand everywhere singles out no cell.
            text = users.model_dump_json(exclude={"sectors"})
            yield from ((names[c], "", text) for c in chosen)


def _carrying(
    cells: list[str], scores: tuple[Sequence[Score], Sequence[Score]], kpi: str, *, decided: bool
) -> list[str]:
    """Those that matter most of these cells, if together they carry a good part of the difference."""
    if not cells or (kpi != _THROUGHPUT and kpi not in CELL_SUMS):
        return []
    parts = pd.concat([_parts(a.cell_sums, b.cell_sums, kpi) for a, b in zip(*scores, strict=True)], axis=1)
    by_cell = parts.sum(axis=1)
    own = by_cell[by_cell.index.isin(cells)]
    # Where gains and losses cancel, any cell would look large beside what is left.
    whole = abs(by_cell.sum()) if decided else by_cell.abs().sum()
    if not whole or abs(own.sum()) < GOOD_PART * whole:
        return []
    sizes = own.abs().sort_values(ascending=False)
    return list(sizes.index[sizes >= sizes.iloc[0] / 10])


def _parts(first: pd.DataFrame, other: pd.DataFrame, kpi: str) -> pd.Series:
    """Each cell's part of the difference between two runs. The parts add up to it."""
    if kpi != _THROUGHPUT:
        return other[kpi].sub(first[kpi], fill_value=0)
    # A cell lifts a ratio by the bits that it gives beyond what the first run's mean rate would.
    mean_mbps = first["user_mbit"].sum() / (first["active_users"].sum() or 1)
    old, new = (
        (own["user_mbit"] - mean_mbps * own["active_users"]) / (own["active_users"].sum() or 1)
        for own in (first, other)
    )
    return new.sub(old, fill_value=0)
