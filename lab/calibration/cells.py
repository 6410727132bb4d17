"""cells.csv: each cell's site, sector, band and place. What nobody gave is guessed, and marked."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from celltwin.common.errors import InputError, some
from celltwin.data.band_names import named_mhz, read_band_name
from celltwin.data.bands import (
    BANDWIDTH_MHZ_BY_PRBS,
    MOSTLY_NR_MHZ,
    USUAL_NR_MHZ,
    likely_spacings_khz,
    nr_width_of,
    usual_bandwidth_mhz,
)
from celltwin.data.carriers import (
    apart_from_lte,
    check_band_names,
    name_carriers,
    note_named_frequencies,
)
from celltwin.data.channels import read_cells
from celltwin.data.columns import Vocabulary, spaced
from celltwin.data.counters import Counters
from celltwin.data.layout import RADIO
from celltwin.data.numbers import read_numbers
from celltwin.data.remedies import CALIBRATED_CELLS, CELLS_PREFIX
from celltwin.data.sectors import sectors_by_azimuth, sectors_by_name
from celltwin.data.sheets import as_labels
from celltwin.data.site_columns import SiteSheet
from celltwin.data.sites import cell_power_dbm, places_in_metres
from celltwin.data.technology import technology_of_band
from celltwin.data.widths import assumed_width_mhz
from celltwin.lab.calibration.measured import held_out_steps
from celltwin.lab.calibration.naming import guess_from_names
from celltwin.twin.layout import hexagonal_sites
from celltwin.twin.scenario import BAND_KEYS
from celltwin.twin.settings import SETTINGS

GUESSED = "guessed"
OPEN_WIDTHS = "open_widths"
"""In the table's `attrs`: the cells whose width no file gave, even as a guess. The fit may change those."""
GEOMETRY = ("x_m", "y_m", "azimuth_deg", "height_m", "tilt_deg", "tx_power_dbm")
COLUMNS = ("cell", "site", "sector", "band", "frequency_mhz", "bandwidth_mhz", *RADIO, *GEOMETRY)
MOBILITY = tuple(name for name in SETTINGS if name not in (*GEOMETRY, "on", "sleep", "iot_rate"))
USERS_SHARE_OF_SPACING = 0.38
"""In a sector's hexagon, users are on average this far from their mast."""
_LOW_MHZ, _CLEARLY_FURTHER = 900.0, {"timing_advance_m": 0.1, "cqi": 0.7}
_SITE_DISTANCE_M, _UNKNOWN_FDD_MHZ, _UNKNOWN_LTE_TDD_MHZ = 500.0, 1800.0, 2300.0


def split_mapping(
    columns: Mapping[str, str] | None, cells: str | Path | None
) -> tuple[dict[str, str], dict[str, str]]:
    """The mapping of the export, and that of the table of cells, whose names start with "cells."."""
    export: dict[str, str] = {}
    table: dict[str, str] = {}
    for name, column in (columns or {}).items():
        (table if name.startswith(CELLS_PREFIX) else export)[name.removeprefix(CELLS_PREFIX)] = column
    if table and not cells:
        raise InputError(
            f"--map {CELLS_PREFIX}{next(iter(table))} maps the table of --cells. Give that table."
        )
    return export, table


def _given(
    path: Path, columns: Mapping[str, str] | None, labels: pd.DataFrame, notes: list[str]
) -> pd.DataFrame:
    """The file's rows, in the order of `labels`, which is what the export says of its cells."""
    names = labels["cell"].tolist()
    table = SiteSheet.open(path, Vocabulary("sites", columns), CALIBRATED_CELLS, notes)
    if "cell" not in table.sources:
        raise InputError(
            f"{path}: it needs a column `cell`, with the export's names. "
            f"Name it with {CALIBRATED_CELLS.map('cell')}."
        )
    of_export = dict(zip(labels["cell"].str.casefold(), labels["technology"], strict=True))
    table.implied = table.labels("cell").str.casefold().map(of_export).astype(object).fillna(table.implied)
    spelt = {spaced(name).replace(" ", "_"): name for name in table.sheet.frame}
    own = {key: spelt[key] for key in (*MOBILITY, GUESSED) if key in spelt}
    cells, sheet = read_cells(table, list(own.values())), table.sheet
    if GUESSED in own:
        cells[GUESSED] = as_labels(sheet.frame[own.pop(GUESSED)]).astype("str")
    cells[list(own)] = pd.DataFrame(read_numbers(sheet, own.values()), cells.index)
    if cells.reindex(columns=["latitude"]).notna().any(axis=None):
        cells[["x_m", "y_m"]] = places_in_metres(table, None)
    if cells["channel"].notna().any() or ("frequency_mhz" in table.sources and "band" not in table.sources):
        name_carriers(table, cells)
        cells["band"] = cells.pop("carrier")
    elif "frequency_mhz" not in table.sources:
        check_band_names(table, cells["band"])
    cells["tx_power_dbm"] = cell_power_dbm(table, cells)
    if "band" in table.sources:  # A frequency that another cell of the band states outranks its name's.
        cells["frequency_mhz"] = cells["frequency_mhz"].mask(cells["by_name"])
    keys = cells["cell"].str.casefold()
    if (twice := keys.duplicated() & keys.ne("")).any():
        raise InputError(
            f"{sheet.place(twice.idxmax())}: {cells['cell'][twice].iloc[0]} is listed twice. Keep one row."
        )
    listed = set(keys)
    if missing := [name for name in names if name.casefold() not in listed]:
        if len(missing) == len(names):
            raise InputError(f"{path}: none of its cells is in the export, which has {some(names)}.")
        notes.append(f"{path.name} lacks {some(missing)}, so those were guessed.")
    return (
        cells[keys.ne("")]
        .set_axis(keys[keys.ne("")])
        .reindex([name.casefold() for name in names])
        .reset_index(drop=True)
    )


def describe_cells(
    counters: Counters, path: Path | None, notes: list[str], columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """From the user's file, else the export's own columns, else a guess. `columns` maps the user's file."""
    table, grid = counters.table, counters.grid
    early = table[
        table["time"] < grid.times[-held_out_steps(grid.step_ms, grid.steps)]
    ]  # Not the held-out days
    carrying = table.groupby("cell", observed=True)["dl_volume_mb"].sum().gt(0)
    names = [name for name in counters.grid.cells if carrying[name]]
    if silent := [name for name in counters.grid.cells if not carrying[name]]:
        notes.append(f"Cells that carried nothing were left out: {some(silent)}.")
    labels = (
        table.reindex(columns=["cell", "site", "sector", "carrier", "prbs", *RADIO])
        .groupby("cell", observed=True)
        .last()
    )
    labels = labels.reindex(names).reset_index(drop=True).rename(columns={"carrier": "band"})
    prbs = labels.pop("prbs").round()
    cells = (
        _given(path, columns, labels.assign(cell=names), notes) if path else pd.DataFrame(index=labels.index)
    )
    cells = cells.reindex(columns=[*COLUMNS, *(name for name in MOBILITY if name in cells), GUESSED]).assign(
        cell=names
    )
    marks = [set(text.split()) for text in cells[GUESSED].astype("str").fillna("")]

    def fill(column: str, values: object, *, guess: bool = True) -> None:
        kind = "str" if column in ("site", "sector", "band", "technology", "duplex") else float
        known, offered = (
            cells[column].astype(kind).replace("", np.nan),
            pd.Series(values, cells.index).astype(kind),
        )
        for row in np.flatnonzero(known.isna() & offered.notna()) if guess else ():
            marks[row].add(column)
        cells[column] = known.fillna(offered.replace("", np.nan))

    for column in labels:
        fill(column, labels[column], guess=False)
    guess = guess_from_names(names, cells["site"].tolist() if cells["site"].notna().all() else None)
    fill("site", guess["site"])
    fill("band", guess["band"])
    _fill_technologies(cells, marks, fill)
    is_nr = cells["technology"].eq("nr")
    cells["band"] = apart_from_lte(cells["band"], is_nr)
    if cells["sector"].isna().all() and cells["azimuth_deg"].notna().all():
        fill(
            "sector",
            sectors_by_azimuth(cells["site"], cells["band"], cells["azimuth_deg"], is_nr),
            guess=False,
        )
    fill("sector", guess["sector"])
    cells["sector"] = sectors_by_name(cells["site"], cells["sector"])
    if (twice := cells.duplicated(["sector", "band"])).any():
        row = cells[twice].iloc[0]
        if path and not marks[twice.idxmax()] & {"sector", "band"}:
            raise InputError(
                f"{path}: sector {row['sector']} has two cells on {row['band']}. "
                f"Give {row['cell']} another sector or band."
            )
        cells.loc[twice, "band"] += "_" + (cells.groupby(["sector", "band"]).cumcount()[twice] + 1).astype(
            "str"
        )
    fill("frequency_mhz", cells["frequency_mhz"].astype(float).groupby(cells["band"]).transform("first"))
    named = cells["band"][cells["frequency_mhz"].isna()]
    note_named_frequencies(named, notes)
    # An export's carriers 1, 2, 3 may be a count and its 1300 an EARFCN, so those frequencies are a guess.
    fill("frequency_mhz", named[~named.str.isdecimal()].map(named_mhz), guess=False)
    fill("frequency_mhz", named.map(named_mhz))
    unknown_mhz = np.where(is_nr, USUAL_NR_MHZ, _UNKNOWN_LTE_TDD_MHZ)
    is_fdd = cells["duplex"].eq("fdd") | (
        cells["duplex"].isna() & (~is_nr | cells["subcarrier_spacing_khz"].eq(15))
    )
    furthest = cells["band"].eq(_furthest_band(cells, early)) & is_fdd
    fill("frequency_mhz", pd.Series(_LOW_MHZ, cells.index).where(furthest))
    fill("frequency_mhz", np.where(is_fdd, _UNKNOWN_FDD_MHZ, unknown_mhz))
    for column, values in _widths_of_prbs(cells, prbs).items():
        fill(column, values, guess=False)
    cells.attrs[OPEN_WIDTHS] = cells["bandwidth_mhz"].isna().tolist()
    fill("bandwidth_mhz", cells["band"].map(_widths_mhz(cells, early)))
    site, sites = pd.factorize(cells["site"])
    if cells[["x_m", "y_m"]].isna().any(axis=None):
        rings = math.ceil(math.sqrt(len(sites) / 3))
        distance_m = _site_distance_m(early)
        places = hexagonal_sites(3 * rings * (rings + 1) + 1, distance_m)
        beside_m = np.nan_to_num(cells["x_m"].astype(float).max() + 4 * rings * distance_m)
        for axis, shift_m in (("x_m", beside_m), ("y_m", 0.0)):
            fill(axis, cells.groupby("site")[axis].transform("first"))
            fill(axis, [round(getattr(places[n], axis) + shift_m) for n in site])
    by_site = cells.groupby("site")["sector"]
    fill(
        "azimuth_deg",
        (60 + 360 * (by_site.rank(method="dense") - 1) / by_site.transform("nunique").clip(3)) % 360,
    )
    cells[GUESSED] = [" ".join(name for name in COLUMNS if name in own) for own in marks]
    return cells


def retune(cells: pd.DataFrame, carriers: Mapping[str, Mapping[str, object]]) -> None:
    """A frequency or width that the user gives for a carrier is no longer a guess."""
    for name, carrier in carriers.items():
        own = cells["band"].str.casefold().eq(name.casefold())
        for key in BAND_KEYS:
            if isinstance(mhz := carrier.get(key), int | float) and mhz > 0:
                cells.loc[own, key] = mhz
                cells.loc[own, GUESSED] = [
                    " ".join(marks.replace(key, "").split()) for marks in cells[GUESSED][own]
                ]


def _site_distance_m(table: pd.DataFrame) -> float:
    """From timing advance."""
    distance_m = (
        table.reindex(columns=["timing_advance_m"]).astype(float).median().item() / USERS_SHARE_OF_SPACING
    )
    return float(np.clip(round(distance_m, -1), 200, 20_000)) if distance_m > 0 else _SITE_DISTANCE_M


def _furthest_band(cells: pd.DataFrame, table: pd.DataFrame) -> str | None:
    """The one whose users stand clearly furthest from their masts, or else clearly have the worst signal."""
    means = table.reindex(columns=["cell", *_CLEARLY_FURTHER]).groupby("cell", observed=True).mean()
    means = means.reindex(cells["cell"]).set_axis(cells.index).astype(float)
    means["timing_advance_m"], means["cqi"] = np.log(means["timing_advance_m"].clip(1)), -means["cqi"]
    beyond = (means - means.groupby(cells["sector"]).transform("mean")).groupby(cells["band"]).mean()
    for name, margin in _CLEARLY_FURTHER.items():
        if len(top := beyond[name].dropna().nlargest(2)) == 2:
            return str(top.index[0]) if top.iloc[0] - top.iloc[1] > margin else None
    return None


def _fill_technologies(cells: pd.DataFrame, marks: list[set[str]], fill: Callable[..., None]) -> None:
    """What the bands' names add. A cell with no technology is LTE, and one with no duplex has its band's."""
    kinds = cells["band"].map(technology_of_band)
    high = cells["band"].map(named_mhz).astype(float).ge(MOSTLY_NR_MHZ) & cells["frequency_mhz"].isna()
    is_nr = kinds.eq("nr") | (kinds.eq("") & high)
    is_tdd = cells["band"].map(lambda name: read_band_name(name).duplex).eq("tdd")
    guessed = pd.Series(["band" in own for own in marks], cells.index)
    for guess in (False, True):
        fill("technology", pd.Series("nr", cells.index).where(is_nr & guessed.eq(guess)), guess=guess)
        fill("duplex", pd.Series("tdd", cells.index).where(is_tdd & guessed.eq(guess)), guess=guess)


def _widths_of_prbs(cells: pd.DataFrame, prbs: pd.Series) -> dict[str, pd.Series]:
    """The bandwidth, and for NR the spacing, that each cell's count of resource blocks gives."""
    widths = pd.DataFrame(
        {"bandwidth_mhz": prbs.map(BANDWIDTH_MHZ_BY_PRBS), "subcarrier_spacing_khz": np.nan}
    )
    radios = cells[["frequency_mhz", "duplex", "subcarrier_spacing_khz"]].fillna({"duplex": ""})
    for row, *radio in radios[cells["technology"].eq("nr")].itertuples():
        found = nr_width_of(prbs[row], likely_spacings_khz(*radio))
        agrees = found and (pd.isna(given_mhz := cells["bandwidth_mhz"][row]) or given_mhz == found[0])
        widths.loc[row] = found if agrees else np.nan
    return {str(column): values for column, values in widths.items()}


def _widths_mhz(cells: pd.DataFrame, table: pd.DataFrame) -> dict[str, float]:
    """A band's usual width, or a narrower one if its cells carry little for the PRBs that they use."""
    step_s = table["time"].drop_duplicates().sort_values().diff().median().total_seconds()
    sums = (
        table.dropna(subset="prb_utilisation")
        .groupby("cell", observed=True)[["dl_volume_mb", "prb_utilisation"]]
        .sum()
    )
    capacity_mbps = (
        cells["cell"].map(8 * sums["dl_volume_mb"] / step_s / sums["prb_utilisation"]).astype(float)
    )
    widths = {}
    for band, own in cells.groupby("band"):
        if own["technology"].eq("nr").any():
            widths[str(band)] = assumed_width_mhz(own.fillna({"duplex": ""}))
            continue
        fitting = 5.0 if (mbps := capacity_mbps[own.index].median()) < 7 else 10.0 if mbps < 16 else 20.0
        usual = 20.0 if mbps > 35 else usual_bandwidth_mhz(own["frequency_mhz"].median())
        widths[str(band)] = (
            own["bandwidth_mhz"].max() if own["bandwidth_mhz"].notna().any() else min(fitting, usual)
        )
    return widths
