"""A plan's tables, from its search and its runs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from celltwin.lab.planning.search import Search, Step
from celltwin.lab.planning.strain import Look, Target
from celltwin.lab.studies.statistics import interval

HOLDS, TOO_CLOSE, MISSES = "holds", "too close to tell", "misses"
_CLOSE = 1.1


def by_sector(search: Search, months: Sequence[int], looks: Sequence[Look], target: Target) -> pd.DataFrame:
    """Each sector's worst cell under the plan, on seeds that the search never met."""
    rows = []
    for month, look in zip(months, looks, strict=True):
        layout, strain = look.resolved.layout, search.strain(look, month)
        for name, cells in zip(layout.sector_names, layout.cells_of_sector, strict=True):
            worst = cells[strain[:, cells].mean(axis=0).argmax()]
            span = interval(strain[:, worst])
            verdict = HOLDS if span.mean <= 1 else MISSES if span.low > 1 or span.mean > _CLOSE else TOO_CLOSE
            rows.append(
                (month, name, layout.cell_names[worst], float(target.value(np.array(span.mean))), verdict)
            )
    return pd.DataFrame(rows, columns=["month", "sector", "worst_cell", target.counter, "target"])


def fixes_of(search: Search, sectors: pd.DataFrame, target: Target) -> pd.DataFrame:
    confirmed, rows = sectors.set_index(["month", "sector"]), []
    for name, own in search.sectors.items():
        for step in own.steps:
            band, then = step.offer.band, confirmed.loc[step.run_month, name]
            rows.append(
                (
                    *(step.month, name, step.offer.fix, step.cost),
                    *((band.name, band.bandwidth_mhz) if band else ("", np.nan)),
                    _in_words(step),
                    *(step.run_month, then[target.counter], then["target"]),
                    _as_variant(name, step.after.keys_beyond(own.first)),
                )
            )
    kinds = {"month": int, "sector": str, "fix": str, "cost": float, "carrier": str, "bandwidth_mhz": float}
    kinds |= {"with": str, "confirmed_at_month": int, target.counter: float, "target": str, "variant": str}
    table = pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
    return table.sort_values("month", kind="stable", ignore_index=True)


def _in_words(step: Step) -> str:
    if down_deg := step.after.retilt_deg - step.before.retilt_deg:
        return f"{abs(down_deg):g} degrees {'down' if down_deg > 0 else 'up'}"
    return ", ".join(f"{name} {share:.0%}" for name, share in step.after.camping.items())


def _as_variant(sector: str, keys: Mapping[str, Any]) -> str:
    def key(name: str) -> str:
        return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else f'"{name}"'

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key(name)}={text(own)}" for name, own in value.items()) + "}"
        return "true" if value is True else f"{value:g}"

    return "; ".join(f"sectors.{key(sector)}.{name}={text(value)}" for name, value in keys.items())


def outlook(months: Sequence[int], idle: Sequence[Look], planned: Sequence[Look]) -> pd.DataFrame:
    names = ("user_throughput_mbps", "user_p5_mbps", "prb_utilisation", "coverage")
    rows = [
        {"arm": arm, "month": month} | {name: look.kpi(name) for name in names}
        for arm, looks in (("if nothing is done", idle), ("with the plan", planned))
        for month, look in zip(months, looks, strict=True)
    ]
    return pd.DataFrame(rows)
