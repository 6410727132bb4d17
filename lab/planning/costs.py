"""The fixes that an operator can make, with their costs: a small table that the user edits."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from celltwin.common.errors import InputError, nearest_choice
from celltwin.data.bands import usual_bandwidth_mhz
from celltwin.data.numbers import read_numbers
from celltwin.data.remedies import COSTS
from celltwin.data.sheets import Sheet, clean_text, folded, read_sheets
from celltwin.twin.air import Band
from celltwin.twin.resolved import ResolvedScenario
from celltwin.twin.upgrades import band_called

FIXES = REBALANCE, RETILT, WIDEN, ADD, SPLIT = "rebalance", "retilt", "widen", "add", "split"
COLUMNS = ("fix", "carrier", "bandwidth_mhz", "cost", "phones")
_USUAL_COST = {REBALANCE: 500.0, RETILT: 1000.0, WIDEN: 4000.0, ADD: 15_000.0, SPLIT: 40_000.0}
_USUAL_NR_COST, _USUAL_NR_PHONES = 30_000.0, 0.5
_USUAL_BANDS = {"L2100": (2000, 2200, 20), "L2600": (2500, 2700, 20), "N3500": (3000, 7000, 100)}
"""Each is on offer, at that width, unless the network has a carrier between those frequencies."""


@dataclass(frozen=True)
class Offer:
    fix: str
    cost: float
    """For one sector."""
    band: Band | None = None
    phones: float = 1.0
    """The largest share of a sector's idle UEs that can be sent to that carrier."""


def usual_offers(resolved: ResolvedScenario) -> list[Offer]:
    """The network's carriers, in every sector and at their bands' usual widths, and the usual others."""
    scenario, layout = resolved.scenario, resolved.layout
    offers = [Offer(fix, _USUAL_COST[fix]) for fix in (REBALANCE, RETILT)]
    further = []
    for number, band in enumerate(layout.bands):
        usual_mhz = max(usual_bandwidth_mhz(band.frequency_mhz, band.air.technology), band.bandwidth_mhz)
        mhz = max(one for one in band.air.prbs_by_bandwidth_mhz if one <= usual_mhz)
        widest, cells = band_called(band.name, mhz, scenario, layout, ""), layout.carrier == number
        offers += [Offer(WIDEN, _USUAL_COST[WIDEN], widest)] * bool((layout.prbs[cells] < widest.prbs).any())
        further += [band] * (len(set(layout.sector[cells])) < len(layout.sector_names))
    for name, (low_mhz, high_mhz, mhz) in _USUAL_BANDS.items():
        if not any(low_mhz <= band.frequency_mhz <= high_mhz for band in layout.bands):
            further.append(band_called(name, mhz, scenario, layout, ""))
    offers += [
        Offer(ADD, _USUAL_NR_COST, band, _USUAL_NR_PHONES)
        if band.air.nr
        else Offer(ADD, _USUAL_COST[ADD], band)
        for band in further
    ]
    return [*offers, Offer(SPLIT, _USUAL_COST[SPLIT])]


def table_of(offers: list[Offer]) -> pd.DataFrame:
    rows = [
        (
            one.fix,
            *((one.band.name, one.band.bandwidth_mhz) if one.band else ("", np.nan)),
            one.cost,
            one.phones if one.phones < 1 else np.nan,
        )
        for one in offers
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS))


def read_offers(source: Path | pd.DataFrame, resolved: ResolvedScenario) -> list[Offer]:
    def column_of(title: str) -> str | None:
        word = folded(title).replace("_", " ").split("(")[0].split()[:1]
        return next((name for name in COLUMNS if name.split("_")[:1] == word), None)

    if isinstance(source, pd.DataFrame):
        sheets = [Sheet(Path("costs"), source.rename(index="row {}".format, columns=str), remedy=COSTS)]
    else:
        sheets = read_sheets(source, lambda title: column_of(title) is not None, COSTS)
    for sheet in sheets:
        titles = {column_of(title): title for title in reversed(sheet.frame.columns)}
        if {"fix", "cost"} <= titles.keys():
            break
    else:
        raise InputError(
            f"{sheets[0].path}: a table of costs has the columns {', '.join(COLUMNS)}, as a plan's costs.csv."
        )
    sheet = sheet.rows(sheet.frame[[titles["fix"], titles["cost"]]].map(clean_text).ne("").any(axis=1))
    numbers = read_numbers(sheet, [titles[name] for name in COLUMNS[2:] if name in titles])
    offers = []
    for n, (row, values) in enumerate(sheet.frame.iterrows()):
        fix, carrier = (clean_text(values[titles[name]]) if name in titles else "" for name in COLUMNS[:2])
        mhz, cost, phones = (
            float(numbers[titles[name]][n]) if name in titles else math.nan for name in COLUMNS[2:]
        )
        if phones <= 0 or phones > 1:
            raise InputError(f"{sheet.place(row)}: phones is a share above 0, as 0.5 or 50%, or else blank.")
        offer = _offer(fix.casefold(), carrier, mhz, cost, resolved, sheet.place(row))
        offers.append(offer if math.isnan(phones) else replace(offer, phones=phones))
    known = {name.casefold() for name in resolved.layout.carrier_names}
    known |= {one.band.name.casefold() for one in offers if one.band and one.fix == ADD}
    for row, one in zip(sheet.frame.index, offers, strict=True):
        if one.band and one.band.name.casefold() not in known:
            raise InputError(
                f"{sheet.place(row)}: no sector has {one.band.name} to widen. To build it, write add."
            )
    return offers


def _offer(fix: str, carrier: str, mhz: float, cost: float, resolved: ResolvedScenario, place: str) -> Offer:
    if fix not in FIXES:
        raise InputError(f"{place}: there is no fix {fix!r}. {nearest_choice(fix, FIXES)}")
    if not cost >= 0:
        raise InputError(f"{place}: give a cost of 0 or more. To rule a fix out, delete its row.")
    if fix not in (WIDEN, ADD):
        if carrier or not math.isnan(mhz):
            raise InputError(
                f"{place}: {fix} is of a whole sector, so leave carrier and bandwidth_mhz blank."
            )
        return Offer(fix, cost)
    if not carrier or math.isnan(mhz):
        raise InputError(f"{place}: {fix} needs a carrier and its bandwidth_mhz, as L2600 and 20.")
    return Offer(fix, cost, band_called(carrier, mhz, resolved.scenario, resolved.layout, place))
