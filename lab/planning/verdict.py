"""What a plan says in words, and what it must say that it rests on."""

from collections.abc import Iterator

import numpy as np

from celltwin.common.errors import some
from celltwin.lab.planning.growth import MOST_MONTHS, Growth
from celltwin.lab.planning.result import COSTS, Plan
from celltwin.lab.planning.search import Search
from celltwin.lab.planning.strain import Anchor, Look
from celltwin.lab.planning.tables import HOLDS, MISSES
from celltwin.lab.studies.doubts import fit_note
from celltwin.twin.resolved import resolve_scenario

_FAR_OFF = 1.3


def verdict(result: Plan, search: Search, growth: Growth, months: int) -> str:
    month, fixes, sectors = result.congestion["month"], result.fixes, result.sectors
    rates = " to ".join(dict.fromkeys(f"{one:.0f}" for one in 100 * np.sort(growth.yearly)[[0, -1]]))
    text = (
        f"The target is {result.target}. Of {len(month):,} cells, it is missed by "
        f"{(month == 0).sum():,} today, and by {month.notna().sum():,} in month {months} "
        f"if demand grows by {rates} % a year and nothing is done."
    )
    if len(fixes):
        text += (
            f" The plan has {len(fixes):,} fix{'es' * (len(fixes) > 1)} in {fixes['sector'].nunique():,} of "
            f"{len(search.sectors):,} sectors, and costs {fixes['cost'].sum():,.0f}, "
            f"of which {fixes['cost'][fixes['month'] == 0].sum():,.0f} now."
        )
    failing = sectors[sectors["target"] != HOLDS]
    stuck = np.array(
        [m in search.sectors[name].beyond_help for m, name in failing[["month", "sector"]].values], bool
    )
    unlucky = ~failing["sector"].isin(failing["sector"][stuck])
    for rows, words in (
        (
            stuck,
            f" Nothing on offer holds it in {{}}: try more in {COSTS}, or a new site for users at the edge.",
        ),
        (
            unlucky & (failing["target"] == MISSES),
            " On fresh seeds it is missed in {}: plan on more --seeds.",
        ),
        (unlucky & (failing["target"] != MISSES), " On fresh seeds it is too close to tell in {}."),
    ):
        if named := [
            f"{name} (month {m})" for m, name in failing[rows].drop_duplicates("sector").values[:, :2]
        ]:
            text += words.format(some(named))
    return text + " On fresh seeds, every sector holds the target." * failing.empty


def notes(result: Plan, growth: Growth, anchor: Anchor, today: Look, *, usual_costs: bool) -> Iterator[str]:
    scenario, built = result.scenario, resolve_scenario(result.scenario).layout
    yield from (*growth.notes, *fit_note(today.twins, has_twins=bool(scenario.fit.twins)))
    if len(anchor.factor):
        yield "Each cell starts from its measured busy hour, and the twin says how it fills from there."
        near = today.strain.mean(axis=0) * growth.factor(result.sectors["month"].max()).max() > 1
        fuller = np.flatnonzero(near & (anchor.factors(today.resolved) < 1 / _FAR_OFF))
        if fuller.size:
            cells = some([today.resolved.layout.cell_names[c] for c in fuller])
            yield f"The twin has {cells} far busier than was measured, and so will a run of scenario.toml."
    elif scenario.is_calibrated:
        yield "The calibration has no measured busy hours, so each cell starts from the twin's."
    due, fixed = (
        table.groupby("sector")["month"].min().dropna() for table in (result.congestion, result.fixes)
    )
    holding = result.sectors["target"].eq(HOLDS).groupby(result.sectors["sector"]).all()
    later = fixed.reindex(due.index, fill_value=MOST_MONTHS + 1) > due
    if relieved := due.index[later & holding[due.index]].tolist():
        yield f"The neighbours' fixes take traffic or interference from {some(relieved)}, deferring its own."
    if set(fixed.index) - set(due.index):
        own = "" if any(today.twins) else ", or misses it on the scenario's own seed"
        yield f"A sector also gets a fix if it comes within chance of missing the target{own}."
    if usual_costs and len(fixed):
        yield f"Costs and spectrum are assumed. Edit {COSTS}, and give it with --costs."
    if any(plan.new and plan.band.air.nr for plan in built.plans):
        yield f"New NR gets at most the share of idle phones in {COSTS}, and by EN-DC all that aggregate."
    unexplained = set(scenario.fit.unexplained)
    if doubted := [plan.name for plan in built.plans if plan.name in unexplained and plan.sector in fixed]:
        yield f"The fixes rest on {some(doubted)}, which the twin does not explain."
    yield from scenario.caveats
