"""A site table as a row per cell, in metres, with sectors and carriers worked out."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from celltwin.data.bands import (
    BANDS,
    BANDWIDTH_MHZ_BY_PRBS,
    band_of_earfcn,
    earfcn_mhz,
    named_mhz,
    usual_bandwidth_mhz,
)
from celltwin.data.columns import Source, Vocabulary, unit_sizes
from celltwin.data.coverage import some
from celltwin.data.errors import InputError
from celltwin.data.numbers import read_numbers
from celltwin.data.sheets import Sheet, as_labels, read_sheets

COLUMNS = (
    *("cell", "site", "sector", "x_m", "y_m", "azimuth_deg", "height_m", "tilt_deg", "tx_power_dbm"),
    *("carrier", "frequency_mhz", "bandwidth_mhz"),
)
EARTH_RADIUS_M = 6_371_000.0
_LABELS = ("cell", "site", "sector", "band")
_SAME_SECTOR_DEG = 55.0
_RANGES = {
    "latitude": (-90, 90),
    "longitude": (-180, 360),
    "azimuth_deg": (-360, 360),
    "height_m": (0, 1000),
    "tilt_deg": (-30, 90),
    "tx_power_dbm": (0, 60),
    "frequency_mhz": (400, 7000),
}


@dataclass(frozen=True)
class SiteTable:
    """`cells` has `COLUMNS`, with NaN where the file says nothing. `notes` says what was assumed."""

    cells: pd.DataFrame
    notes: tuple[str, ...]


def read_sites(
    path: Path,
    area: tuple[float, float, float, float] | None = None,
    *,
    columns: Mapping[str, str] | None = None,
) -> SiteTable:
    """Reads a site table. `area` is west, south, east and north, in the table's own coordinates."""
    vocabulary = Vocabulary("sites", columns)
    sheets = read_sheets(Path(path), vocabulary.is_known)
    sheet = max(
        sheets, key=lambda sheet: (sum(map(vocabulary.is_known, sheet.frame.columns)), len(sheet.frame))
    )
    alike = [other.frame for other in sheets if other.frame.columns.equals(sheet.frame.columns)]
    sheet = Sheet(sheet.path, pd.concat(alike), sheet.name, sheet.separator)
    notes: list[str] = []
    cells = read_site_columns(sheet, vocabulary, notes)
    cells = place_in_metres(sheet, cells, area, notes)
    name_carriers(sheet, cells, notes)
    _name_sites(cells)
    cells = _name_sectors(cells, notes)
    _name_cells(cells)
    return SiteTable(cells.reindex(columns=COLUMNS).reset_index(drop=True), tuple(notes))


def read_site_columns(sheet: Sheet, vocabulary: Vocabulary, notes: list[str]) -> pd.DataFrame:
    """The columns that a site table may have, under their tidy names and in their tidy units."""
    sources = vocabulary.match(sheet.path, list(sheet.frame.columns))
    used = [source.value for source in sources.values()]
    labels = {name: as_labels(sheet.frame[name]).astype("str") for name in used}
    is_record = pd.Series(False, index=sheet.frame.index)
    for texts in labels.values():
        is_record |= texts.ne("")
    for name, texts in labels.items():
        is_record &= texts.ne(name) & ~texts.str.fullmatch(r"(?i)(grand )?totals?:?")
    sheet = sheet.rows(is_record)
    cells = pd.DataFrame(
        {key: labels[sources[key].value][is_record] for key in _LABELS if key in sources}, sheet.frame.index
    )
    numeric = {target: source for target, source in sources.items() if target not in _LABELS}
    if "bandwidth_mhz" in numeric:
        name = numeric["bandwidth_mhz"].value
        bare = labels[name][is_record].str.replace(r"(?i)\s*m(hz)?$|^cell_bw_n", "", regex=True)
        sheet = Sheet(sheet.path, sheet.frame.assign(**{name: bare}), separator=sheet.separator)
    numbers = read_numbers(sheet, [source.value for source in numeric.values()])
    for target, source in numeric.items():
        cells[target] = _in_tidy_unit(target, source, numbers[source.value], vocabulary.kind(target))
    if parts := [
        name for name in ("mechanical_tilt", "electrical_tilt") if name in cells and "tilt_deg" not in cells
    ]:
        cells["tilt_deg"] = cells[parts].sum(axis=1, min_count=1)
    for target, (low, high) in _RANGES.items():
        if target in cells and (wrong := cells[target][(cells[target] < low) | (cells[target] > high)]).size:
            raise InputError(
                f"{sheet.place(wrong.index[0])}: {target} is {wrong.iloc[0]:g}, outside {low} to {high}. "
                "Correct it, or put the column's unit in its name, as in 'Power (W)'."
            )
    if left_out := [name for name in sheet.frame.columns if name not in used]:
        notes.append(f"Columns left out: {some(left_out, 12)}.")
    return cells


def _in_tidy_unit(target: str, source: Source, values: np.ndarray, kind: str | None) -> np.ndarray:
    if source.unit == "W":
        return 30 + 10 * np.log10(np.maximum(values, 1e-9))
    if source.unit:
        return values * unit_sizes(kind)[source.unit]
    if target == "bandwidth_mhz":
        if np.isin(values, (6, 25, 50, 75, 100)).any():  # Counts of resource blocks.
            return np.array([BANDWIDTH_MHZ_BY_PRBS.get(value, value) for value in values])
        return np.where(values >= 1400, values / 1000, values)
    return values


def place_in_metres(
    sheet: Sheet, cells: pd.DataFrame, area: tuple[float, float, float, float] | None, notes: list[str]
) -> pd.DataFrame:
    pair = next(
        (list(pair) for pair in (("longitude", "latitude"), ("x_m", "y_m")) if set(pair) <= set(cells)), None
    )
    if pair is None:
        raise InputError(
            f"{sheet.path}: a site table needs columns latitude and longitude, or x_m and y_m. "
            f"It has {some(list(sheet.frame.columns), 30)}."
        )
    unplaced = cells[pair].isna().any(axis=1)
    if pair[0] == "longitude":
        unplaced |= cells[pair].eq(0).all(axis=1) & (cells[pair].abs().max(axis=None) > 1)
    if unplaced.all():
        raise InputError(f"{sheet.path}: no row has a position.")
    if unplaced.any():
        notes.append(
            f"{unplaced.sum():,} rows without a position were left out, "
            f"the first at {sheet.place(unplaced.idxmax())}."
        )
    cells = cells[~unplaced]
    east, north = (cells[name] for name in pair)
    if area:
        inside = east.between(area[0], area[2]) & north.between(area[1], area[3])
        if not inside.any():
            raise InputError(
                f"{sheet.path}: no cell is in network.area {list(area)}. As west, south, east, north, "
                f"the table spans [{east.min():.7g}, {north.min():.7g}, {east.max():.7g}, {north.max():.7g}]."
            )
        notes.append(f"The area holds {inside.sum():,} of {len(cells):,} cells.")
        cells, east, north = cells[inside], east[inside], north[inside]
    cells = cells.copy()
    if (
        pair[0] == "x_m"
        and 0 < max(np.ptp(east), np.ptp(north)) < 5
        and max(east.abs().max(), north.abs().max()) <= 180
    ):
        raise InputError(
            f"{sheet.path}: x and y span under 5 m. If they are degrees, call them longitude and latitude."
        )
    centre_east, centre_north = ((values.min() + values.max()) / 2 for values in (east, north))
    if pair[0] == "longitude":
        cells["x_m"] = EARTH_RADIUS_M * np.radians(east - centre_east) * np.cos(np.radians(centre_north))
        cells["y_m"] = EARTH_RADIUS_M * np.radians(north - centre_north)
        notes.append(f"x and y are metres from latitude {centre_north:.5f}, longitude {centre_east:.5f}.")
    elif max(abs(centre_east), abs(centre_north)) > 100_000:
        cells["x_m"], cells["y_m"] = east - centre_east, north - centre_north
        notes.append(f"x and y are metres from the grid reference {centre_east:.0f}, {centre_north:.0f}.")
    return cells


def name_carriers(sheet: Sheet, cells: pd.DataFrame, notes: list[str]) -> None:
    """Gives each cell a carrier, and each carrier one frequency and one bandwidth."""
    given = cells.reindex(columns=["band", "earfcn", "frequency_mhz", "bandwidth_mhz"])
    given["band"] = cells.get("band", "")
    names, frequencies_mhz = [], []
    for place, band, earfcn, mhz, _ in given.itertuples():
        name = f"B{band}" if band.isdigit() and int(band) < 100 else f"L{band}" if band.isdigit() else band
        if pd.notna(earfcn):
            if (mhz := earfcn_mhz(earfcn)) is None:
                raise InputError(
                    f"{sheet.place(place)}: {earfcn:g} is not a downlink EARFCN of a known LTE band."
                )
            name = name or f"B{band_of_earfcn(earfcn)}_{earfcn:.0f}"
        elif pd.notna(mhz):
            name = name or f"L{mhz:g}".replace(".", "_")
        else:
            mhz = named_mhz(name) or np.nan
        names.append(name)
        frequencies_mhz.append(mhz)
    cells["carrier"], cells["frequency_mhz"] = names, frequencies_mhz
    # Two channels of one band are two carriers.
    several = (
        cells.groupby("carrier")["frequency_mhz"].transform("nunique").gt(1) & cells["frequency_mhz"].notna()
    )
    cells.loc[several, "carrier"] += "_" + cells["frequency_mhz"][several].map("{:.0f}".format).astype("str")
    if cells["carrier"].ne("").any() and (bare := cells["carrier"].eq("")).any():
        raise InputError(
            f"{sheet.place(bare.idxmax())}: this cell has no band or EARFCN, though others have. Fill it in."
        )
    if tdd := sorted(
        {n for earfcn in given["earfcn"].dropna().unique() if (n := band_of_earfcn(earfcn)) and BANDS[n].tdd}
    ):
        notes.append(f"TDD band {', '.join(map(str, tdd))} is simulated as if all its time were downlink.")

    stated_mhz = given["bandwidth_mhz"].round(1)
    if (wrong := stated_mhz[stated_mhz.notna() & ~stated_mhz.isin(BANDWIDTH_MHZ_BY_PRBS.values())]).size:
        raise InputError(
            f"{sheet.place(wrong.index[0])}: LTE has no {wrong.iloc[0]:g} MHz carrier. "
            "Use 1.4, 3, 5, 10, 15 or 20."
        )
    cells["bandwidth_mhz"] = np.nan
    assumed = []
    for carrier, own in cells.groupby("carrier"):
        stated = stated_mhz[own.index].dropna()
        frequency_mhz = own["frequency_mhz"].median() if own["frequency_mhz"].notna().any() else np.nan
        width_mhz = stated.mode().max() if stated.size else np.nan
        if stated.nunique() > 1:
            notes.append(
                f"{carrier or 'The carrier'} has cells of several widths. "
                f"All were given the commonest, {width_mhz:g} MHz."
            )
        if stated.empty and pd.notna(frequency_mhz):
            width_mhz = usual_bandwidth_mhz(frequency_mhz)
            assumed.append(f"{carrier} {width_mhz:g} MHz")
        cells.loc[own.index, ["frequency_mhz", "bandwidth_mhz"]] = frequency_mhz, width_mhz
    if assumed:
        notes.append(f"Bandwidths were assumed: {some(assumed, 16)}.")


def _name_sites(cells: pd.DataFrame) -> None:
    spot = cells.groupby([cells["x_m"].round(), cells["y_m"].round()], sort=False).ngroup()
    if "eci" in cells and "site" not in cells and cells["eci"].notna().all():
        cells["site"] = (cells["eci"] // 256).map("{:.0f}".format)
    numbered = "S" + (spot + 1).astype("str")
    cells["site"] = cells["site"].where(cells["site"].ne(""), numbered) if "site" in cells else numbered
    # One eNodeB may feed masts that stand apart.
    masts: dict[str, list[tuple[float, float]]] = {}
    names = []
    for site, x_m, y_m in zip(cells["site"], cells["x_m"], cells["y_m"], strict=True):
        known = masts.setdefault(site, [])
        number = next((n for n, (x, y) in enumerate(known) if np.hypot(x - x_m, y - y_m) < 100), len(known))
        if number == len(known):
            known.append((x_m, y_m))
        names.append(f"{site}.{number + 1}" if number else site)
    cells["site"] = names


def _name_sectors(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A sector is a site's cells that point the same way, with at most one on each carrier."""
    cells["azimuth_deg"] = cells.get("azimuth_deg", np.nan) % 360
    same = ["site", "carrier", "azimuth_deg"]
    copies = cells.duplicated(same) & cells["azimuth_deg"].notna() & cells["carrier"].ne("")
    copies |= cells.duplicated()
    if copies.any():
        notes.append(f"{copies.sum():,} cells that repeat another's site, carrier and azimuth were left out.")
        cells = cells[~copies].copy()
    if "sector" in cells and cells["sector"].ne("").all():
        shared = cells.groupby("sector")["site"].transform("nunique").gt(1) | cells["sector"].str.len().lt(3)
        cells["sector"] = cells["sector"].where(~shared, cells["site"] + "-" + cells["sector"])
        return cells
    sectors: dict[str, list[tuple[float, set[str]]]] = {}
    names = {}
    # The carrier with the most cells on a site lays out its sectors, clockwise from north.
    rank = -cells.groupby(["site", "carrier"])["site"].transform("size")
    ordered = cells.assign(rank=rank).sort_values(["rank", "carrier", "azimuth_deg"], kind="stable")
    for place, site, carrier, azimuth_deg in ordered[same].itertuples():
        known = sectors.setdefault(site, [])
        apart_deg = [
            np.inf if carrier in carriers else np.nan_to_num(abs((azimuth_deg - first_deg + 180) % 360 - 180))
            for first_deg, carriers in known
        ]
        if min(apart_deg, default=np.inf) > _SAME_SECTOR_DEG:
            known.append((azimuth_deg, set()))
            apart_deg.append(0.0)
        number = int(np.argmin(apart_deg))
        known[number][1].add(carrier)
        names[place] = f"{site}-{number + 1}"
    cells["sector"] = pd.Series(names)
    return cells


def _name_cells(cells: pd.DataFrame) -> None:
    """Keeps the file's names where they tell the cells apart."""
    choices = [cells["cell"]] if "cell" in cells else []
    if "eci" in cells and cells["eci"].notna().all():
        choices.append(cells["eci"].map("{:.0f}".format))
    if "cell" in cells and cells["cell"].ne("").all():
        choices.append(cells["site"] + "_" + cells["cell"])
    made = (cells["sector"] + "-" + cells["carrier"]).str.rstrip("-")
    repeat = made.groupby(made).cumcount()
    choices.append(made.where(repeat == 0, made + "." + (repeat + 1).astype("str")))
    cells["cell"] = next(names for names in choices if names.is_unique and names.ne("").all())
