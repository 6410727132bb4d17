"""Sites, sectors and cells: their names, places and carriers."""

import fnmatch
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from celltwin.common.arrays import Floats, Indices
from celltwin.common.errors import InputError, nearest_choice
from celltwin.data.bands import is_tdd
from celltwin.twin.air import Air, Band, air_of, widest_by_carrier
from celltwin.twin.inputs import stamp
from celltwin.twin.scenario import (
    BAND_KEYS,
    MOST_CARRIERS,
    MOST_CELLS,
    Network,
    Scenario,
    Site,
)

if TYPE_CHECKING:
    import pandas as pd

    from celltwin.data.sites import SiteTable

CASE_1_TILT_DEG, CASE_1_WALLS_DB = 15.0, 20.0
"""TR 36.814's, for masts of 32 m that stand 500 m apart, at 2 GHz."""
_OPEN_COUNTRY_DB = -30.0  # About what Hata's model takes off a town's loss.
_AIMED_SHARE, _LEAST_TILT_DEG = 0.24, 2.0
_DEFAULT_BANDWIDTH_MHZ = 10.0
_SIXTH_TURN = np.exp(1j * np.pi / 3)


@dataclass(frozen=True)
class CellPlan:
    name: str
    sector: str
    site: str
    band: Band
    place_m: complex
    azimuth_deg: float
    height_m: float
    settings: dict[str, float] = field(default_factory=dict)
    """What a site table says of it."""
    new: bool = False
    """It was added to a sector whose UEs were already shared out."""
    widened_from: Band | None = None
    turn_deg: float = 0.0
    """In a split sector, from the sector's azimuth to that of the cell's narrower beam."""
    half_of: str = ""
    """The cell that it was split from, whose name and settings are its own too."""


class Layout:
    """The network as arrays. Places are complex numbers: east + north * 1j, in metres."""

    def __init__(self, plans: Sequence[CellPlan], network: Network, notes: Sequence[str] = ()) -> None:
        if len(plans) > MOST_CELLS:
            raise InputError(f"network.sites: {len(plans):,} cells are over the limit of {MOST_CELLS:,}.")
        self.plans, self.notes = plans, tuple(dict.fromkeys(notes))
        self.cell_names = [plan.name for plan in plans]
        self.cell_index = {name: index for index, name in enumerate(self.cell_names)}
        if len(self.cell_index) < len(plans):
            raise InputError("network.sites: two sites or cells have the same name. Give each its own.")
        self.sector_names, self.sector = _numbered(plan.sector for plan in plans)
        self.site_names, self.site = _numbered(plan.site for plan in plans)
        self.carrier_names, self.carrier = _numbered(plan.band.name for plan in plans)
        self.grids, self.grid = _numbered(plan.band for plan in plans)
        """A carrier has one for each width of its cells."""
        widest = widest_by_carrier(self.grids)
        self.bands: list[Band] = [widest[name] for name in self.carrier_names]
        self.prbs = np.array([band.prbs for band in self.grids])[self.grid]
        if len(self.bands) > MOST_CARRIERS:
            raise InputError(
                f"network.sites: {len(self.bands)} carriers are over the limit of {MOST_CARRIERS}. "
                "Keep one operator's rows."
            )
        self.azimuth_deg = np.array([plan.azimuth_deg + plan.turn_deg for plan in plans])
        self.split = np.array([plan.turn_deg != 0 for plan in plans])
        self.height_m = np.array([plan.height_m for plan in plans])
        self.first_cell = np.unique(self.sector, return_index=True)[1]
        """Of each sector."""
        self.site_m = np.array([plans[c].place_m for c in np.unique(self.site, return_index=True)[1]])
        self.images_m = np.zeros(1, complex)
        """Where copies of the whole network stand, for wrap-around."""
        self.spacing_m = np.full(len(self.site_m), network.site_distance_m)
        if not isinstance(network.sites, int):
            self.spacing_m = _spacing_m(self.site_m, network.site_distance_m)
        elif network.wrap_around and (rings := _rings(network.sites)):
            shift_m = network.site_distance_m * 1j * ((rings + 1) / _SIXTH_TURN + rings)
            self.images_m = np.r_[0, shift_m * _SIXTH_TURN ** np.arange(6)]
        self.from_table, self._planned_walls_db = isinstance(network.sites, str), network.planned_walls_db

    def element_dbm(self, tx_power_dbm: Floats) -> Floats:
        """Each cell's power on one resource element."""
        return tx_power_dbm - 10 * np.log10(12 * self.prbs)

    @cached_property
    def usual_tilt_deg(self) -> Floats:
        """By cell. A real mast aims as far into its sector as case 1's does, whatever the spacing."""
        if not self.from_table:
            return np.full(len(self.plans), CASE_1_TILT_DEG)
        tilt_deg = np.degrees(np.arctan(self.height_m / (_AIMED_SHARE * self.spacing_m[self.site])))
        return tilt_deg.clip(_LEAST_TILT_DEG, CASE_1_TILT_DEG).round(1)

    @cached_property
    def usual_walls_db(self) -> Floats:
        """Around each site. An operator spaces its sites as widely as the walls there allow on its bands."""
        if not self.from_table:
            return np.full(len(self.site_m), CASE_1_WALLS_DB)
        band_db = 21 * np.log10(np.array([plan.band.frequency_mhz for plan in self.plans]) / 2000)
        # What is built later moves no wall.
        counts = np.array([not (plan.new or plan.half_of) for plan in self.plans])
        mean_db = np.bincount(self.site, band_db * counts) / np.bincount(self.site, counts).clip(1)
        further_db = 37.6 * np.log10(self.spacing_m / 500) + mean_db
        if self._planned_walls_db is None:
            return (CASE_1_WALLS_DB - further_db).clip(0, CASE_1_WALLS_DB)
        return (self._planned_walls_db - further_db).clip(_OPEN_COUNTRY_DB, self._planned_walls_db)

    @cached_property
    def sector_reach_m(self) -> NDArray[np.complex128]:
        """From each sector's mast to the middle of its hexagon, which has a corner at the mast."""
        boresight = 1j * np.exp(-1j * np.radians([self.plans[c].azimuth_deg for c in self.first_cell]))
        return boresight * self.spacing_m[self.site[self.first_cell]] / 3

    @cached_property
    def sector_m(self) -> NDArray[np.complex128]:
        return self.site_m[self.site[self.first_cell]] + self.sector_reach_m

    @cached_property
    def cells_of_sector(self) -> list[Indices]:
        return np.split(np.argsort(self.sector, kind="stable"), np.bincount(self.sector).cumsum()[:-1])

    @cached_property
    def _by_name(self) -> dict[str, set[int]]:
        cells: dict[str, set[int]] = {}
        for c, plan in enumerate(self.plans):
            for name in (plan.name, plan.half_of or plan.name, plan.sector, plan.site, plan.band.name):
                cells.setdefault(name.casefold(), set()).add(c)
        return cells

    def select(self, patterns: str | Iterable[str], key: str = "cells") -> Indices:
        """The cells that names of cells, sectors, sites or carriers match, with * and ?."""
        chosen: set[int] = set()
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            folded = pattern.casefold()
            names = [folded] if folded in self._by_name else fnmatch.filter(self._by_name, folded)
            if not names:
                known = [*self.carrier_names, *self.sector_names, *self.site_names, *self.cell_names]
                raise InputError(f"{key}: nothing is called {pattern!r}. {nearest_choice(pattern, known)}")
            chosen.update(*(self._by_name[name] for name in names))
        return np.array(sorted(chosen), np.int64)

    def select_sectors(self, patterns: Iterable[str], key: str) -> Indices:
        return np.unique(self.sector[self.select(patterns, key)])

    @cached_property
    def cells(self) -> "pd.DataFrame":
        """A row for each cell."""
        import pandas as pd

        columns = (
            "cell sector site carrier frequency_mhz bandwidth_mhz x_m y_m azimuth_deg height_m technology"
        )
        rows = [
            (
                *(p.name, p.sector, p.site, p.band.name, p.band.frequency_mhz, p.band.bandwidth_mhz),
                *(at.real, at.imag, p.azimuth_deg + p.turn_deg, p.height_m, p.band.air.technology),
            )
            for p, at in zip(self.plans, self.site_m[self.site], strict=True)
        ]
        return pd.DataFrame(rows, columns=columns.split())


def lay_out(scenario: Scenario) -> Layout:
    network = scenario.network
    if isinstance(network.sites, str):
        return _from_table(Path(network.sites), scenario)
    bands = _declared_bands(scenario)
    if isinstance(network.sites, int) and 3 * network.sites * len(bands) > MOST_CELLS:
        raise InputError(
            f"network.sites: {network.sites:,} sites are over the limit of {MOST_CELLS:,} cells."
        )
    sites = (
        hexagonal_sites(network.sites, network.site_distance_m)
        if isinstance(network.sites, int)
        else network.sites
    )
    plans = []
    for site in sites:
        own = [bands[find_name(name, bands, f"network.sites: {site.name}")] for name in site.carriers]
        place_m = complex(site.x_m, site.y_m)
        height_m = network.height_m if site.height_m is None else site.height_m
        for number, azimuth_deg in enumerate(site.azimuths_deg, 1):
            sector = f"{site.name}-{number}"
            plans += [
                CellPlan(f"{sector}-{band.name}", sector, site.name, band, place_m, azimuth_deg, height_m)
                for band in own or bands.values()
            ]
    return Layout(_with_new_marked(plans, scenario), network)


def _with_new_marked(plans: list[CellPlan], scenario: Scenario) -> list[CellPlan]:
    """A calibration has a group of UEs for each cell, so a cell without one was added to its site table."""
    carriers = {name.casefold() for name, carrier in scenario.carriers.items() if carrier.new}
    fitted = {plan.sector for plan in plans if plan.name in scenario.ues and scenario.is_calibrated}
    return [
        replace(plan, new=True)
        if plan.band.name.casefold() in carriers or (plan.sector in fitted and plan.name not in scenario.ues)
        else plan
        for plan in plans
    ]


def find_name(name: str, known: Iterable[str], key: str) -> str:
    """The one of `known` that `name` means, whatever its letter case."""
    known = list(known)
    if found := [one for one in known if one.casefold() == name.casefold()]:
        return found[0]
    raise InputError(f"{key}: nothing is called {name!r}. {nearest_choice(name, known)}")


def _numbered(labels: Iterable[Any]) -> tuple[list[Any], Indices]:
    numbers: dict[Any, int] = {}
    indices = np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.int64)
    return list(numbers), indices


def _rings(sites: int) -> int:
    rings = int((math.sqrt(12 * sites - 3) - 3) / 6 + 1e-9)
    fewer, more = (3 * r * (r + 1) + 1 for r in (rings, rings + 1))
    if fewer != sites:
        raise InputError(f"network.sites: no hexagonal grid has {sites} sites. Choose {fewer} or {more}.")
    return rings


def hexagonal_sites(sites: int, distance_m: float) -> list[Site]:
    places = [0j] + [
        distance_m * 1j * (ring + step / _SIXTH_TURN**2) / _SIXTH_TURN**side
        for ring in range(1, _rings(sites) + 1)
        for side in range(6)
        for step in range(ring)
    ]
    return [
        Site(name=f"S{n}", x_m=round(at.real, 6), y_m=round(at.imag, 6)) for n, at in enumerate(places, 1)
    ]


def _spacing_m(site_m: NDArray[np.complex128], alone_m: float) -> NDArray[np.float64]:
    """The mean distance to the three nearest other masts, not counting those on the same roof."""
    spacing_m = np.full(len(site_m), alone_m)
    for site, place_m in enumerate(site_m):
        distance_m = abs(site_m - place_m)
        if (others_m := np.sort(distance_m[distance_m > 30])[:3]).size:
            spacing_m[site] = np.clip(others_m.mean(), 60, max(5000, alone_m))
    return spacing_m


@lru_cache(2)
def _read(path: Path, stamp: object, area: Any, columns: tuple[tuple[str, str], ...]) -> "SiteTable":
    from celltwin.data.sites import read_sites

    return read_sites(path, area, columns=dict(columns))


def _from_table(path: Path, scenario: Scenario) -> Layout:
    """A row that names no carrier stands for a cell on each of the scenario's."""
    network = scenario.network
    table = _read(path, stamp(path), network.area, tuple(network.columns.items()))
    cells, notes = table.cells.copy(), list(table.notes)
    for name, mhz in scenario.fit.instead_mhz.items():
        guessed = cells["carrier"].eq(name) & cells["bandwidth_mhz"].eq(scenario.fit.guessed_mhz.get(name, 0))
        cells.loc[guessed, "bandwidth_mhz"] = mhz
    defaults = {"azimuth_deg": "spread evenly", "height_m": "from network.height_m"}
    for column, source in (defaults | {"tx_power_dbm": "from the scenario"}).items():
        if missing := cells[column].isna().sum():
            notes.append(f"{path.name} gives no {column} for {missing:,} cells, so it is {source}.")
    # Sectors without an azimuth share the circle evenly.
    number = cells.groupby("site")["sector"].transform(lambda names: names.factorize()[0]).astype(float)
    even_deg = 60 + 360 * number / cells.groupby("site")["sector"].transform("nunique")
    cells["azimuth_deg"] = cells["azimuth_deg"].fillna(even_deg % 360)
    cells["height_m"] = cells["height_m"].fillna(network.height_m)
    plans, bands = [], {} if cells["carrier"].ne("").all() else _declared_bands(scenario)
    cells["widest_mhz"] = cells.groupby("carrier")["bandwidth_mhz"].transform("max")
    airs: dict[tuple[str, float], Air] = {}
    for row in cells.to_dict("records"):
        given = {key: row[key] for key in ("tilt_deg", "tx_power_dbm") if not math.isnan(row[key])}
        own = [_band_of(row, scenario, path, airs, notes)] if row["carrier"] else list(bands.values())
        for band in own:
            name = row["cell"] if len(own) == 1 else f"{row['cell']}-{band.name}"
            place = complex(row["x_m"], row["y_m"]), row["azimuth_deg"], row["height_m"]
            plans.append(CellPlan(name, row["sector"], row["site"], band, *place, given))
    # One name may cover two channels, and each is a carrier of its own here.
    widest = {
        (b.name, b.frequency_mhz): b for b in sorted({plan.band for plan in plans}, key=lambda b: b.prbs)
    }
    channels = Counter(name for name, _ in widest)
    renamed = {
        band: replace(band, name=f"{name}-{mhz:g}-{widest[name, mhz].bandwidth_mhz:g}MHz")
        for band in {plan.band for plan in plans}
        for name, mhz in [(band.name, band.frequency_mhz)]
        if channels[name] > 1
    }
    plans = [replace(plan, band=renamed.get(plan.band, plan.band)) for plan in plans]
    return Layout(_with_new_marked(plans, scenario), network, notes)


def _declared_bands(scenario: Scenario) -> dict[str, Band]:
    bands = {}
    for name, carrier in scenario.carriers.items():
        if carrier.frequency_mhz is None or carrier.bandwidth_mhz is None:
            key = BAND_KEYS[carrier.frequency_mhz is not None]
            raise InputError(f"carriers.{name}.{key}: is required, since no site table gives it.")
        mhz = carrier.frequency_mhz, carrier.bandwidth_mhz
        bands[name] = Band(name, *mhz, air_of(scenario, name, *mhz))
    return bands


def _band_of(
    row: dict[Any, Any], scenario: Scenario, path: Path, airs: dict[tuple[str, float], Air], notes: list[str]
) -> Band:
    """The table's values, but for those that it lacks and those in `network.retuned`."""
    name = next((one for one in scenario.carriers if one.casefold() == row["carrier"].casefold()), "")
    retuned = [key.casefold() for key in scenario.network.retuned]
    declared = {key: mhz for key in BAND_KEYS if name and (mhz := getattr(scenario.carriers[name], key))}
    winning = {key: mhz for key, mhz in declared.items() if f"{name}.{key}".casefold() in retuned}
    given = {key: row[key] for key in BAND_KEYS if not math.isnan(row[key])}
    if not (frequency_mhz := (declared | given | winning).get("frequency_mhz")):
        raise InputError(
            f"{path}: carrier {row['carrier']!r} has no frequency. Add a band, EARFCN or frequency "
            f"column, or carriers.{row['carrier']}.frequency_mhz to the scenario."
        )
    if abs(declared.get("frequency_mhz", frequency_mhz) / frequency_mhz - 1) > 0.1:
        name, declared = "", {}  # The same name for another band.
    for key, mhz in winning.items():
        if given.get(key, mhz) != mhz:
            notes.append(f"carriers.{name}.{key} = {mhz:g} takes the place of {given[key]:g}.")
    bandwidth_mhz = (declared | given | winning).get("bandwidth_mhz", _DEFAULT_BANDWIDTH_MHZ)
    if (
        channel := (name or row["carrier"], frequency_mhz)
    ) not in airs:  # A carrier's first row speaks for all.
        technology, spacing_khz = row.get("technology") or "lte", row.get("subcarrier_spacing_khz", math.nan)
        technology = (name and scenario.carriers[name].technology) or technology
        tdd = row["duplex"] == "tdd" if row.get("duplex") else is_tdd(frequency_mhz, technology)
        said = (
            technology,
            None if math.isnan(spacing_khz) else int(spacing_khz),
            tdd and scenario.network.tdd_bands,
        )
        widest_mhz = (
            bandwidth_mhz if "bandwidth_mhz" in winning else np.fmax(row["widest_mhz"], bandwidth_mhz)
        )
        airs[channel] = air = air_of(scenario, name, frequency_mhz, widest_mhz, *said)
        if air.tdd and not (name and scenario.carriers[name].tdd):
            notes.append(f'{channel[0]} is TDD, taken as "{air.pattern}". carriers.{channel[0]}.tdd sets it.')
    return Band(*channel, bandwidth_mhz, airs[channel])
