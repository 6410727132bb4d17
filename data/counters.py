"""Any trace or counter export as the tidy table: a row per cell and period, in fixed units."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from celltwin.data.columns import PERIOD_DIVISORS_MS, Source, Vocabulary, unit_sizes
from celltwin.data.coverage import (
    Floats,
    Grid,
    Mask,
    describe,
    find_silences,
    sampling_period_ms,
    show_time,
    some,
)
from celltwin.data.errors import InputError
from celltwin.data.layout import (
    EXTRAS,
    LABELS,
    MEASURES,
    SHEET_NAME,
    TIME_PARTS,
    Layout,
    read_rows,
    recognise,
)
from celltwin.data.sheets import Sheet, as_labels, read_sheets

DEMANDS = ("demand", "offered_mb", "dl_volume_mb")
"""The columns that can drive a replay, best first."""


@dataclass(frozen=True)
class Counters:
    """A tidy table and how it was read. `off` and `gaps` are [cell, step] on `grid`."""

    table: pd.DataFrame
    grid: Grid
    off: Mask
    gaps: Mask
    taken: dict[str, str]
    """For each tidy column, the file's columns and unit."""
    left_out: tuple[str, ...]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        grid = self.grid
        first, last = (show_time(time) for time in grid.times[[0, -1]])
        period = (
            f"{grid.step_ms / 60_000:g} min" if grid.step_ms % 60_000 == 0 else f"{grid.step_ms / 1000:g} s"
        )
        cells = f"{len(grid.cells):,} cell{'s' * (len(grid.cells) > 1)}"
        lines = [f"{len(self.table):,} rows of {cells}, every {period} from {first} to {last}"]
        lines += [f"  {name:<22}{self.taken[name]}" for name in self.table if name in self.taken]
        if self.left_out:
            lines.append(f"Columns left out: {some([repr(name) for name in self.left_out], 40)}.")
        return "\n".join([*lines, *self.notes])


def read_counters(
    path: Path,
    *,
    columns: Mapping[str, str] | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    demand_only: bool = False,
) -> Counters:
    """Reads a CSV, TSV, Excel or Parquet file.

    `columns` maps tidy names to the file's own, as "Column" or "Column:unit". With `demand_only`, only the
    best of `DEMANDS` is read, so a fault in another counter does not stop a replay.
    """
    if date_order not in (None, "dmy", "mdy"):
        raise InputError(f"The date order is dmy or mdy, not {date_order!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f'The decimal mark is "." or ",", not {decimal!r}.')
    vocabulary = Vocabulary("counters", columns)
    layouts, notes = _layouts(read_sheets(path, vocabulary.is_known), vocabulary)
    tables, left_out = [], []
    taken: dict[str, str] = {}
    step_ms = 0
    for layout in layouts:
        _narrow(layout, demand_only)
        read_rows(layout, date_order, decimal)
        _name_cells_apart(layout)
        own_ms = sampling_period_ms(layout.rows["cell"].cat.codes.to_numpy(), layout.rows["time"].to_numpy())
        if own_ms != (step_ms := step_ms or own_ms):
            notes.append(f"Sheet {layout.sheet.name!r} was left out: it has another period.")
            continue
        tables.append(_tidy(layout, vocabulary, step_ms, taken))
        used = {name for source in layout.sources.values() for name in source.columns}
        left_out += [n for n in layout.sheet.frame if n not in used.union(layout.cell_columns, [SHEET_NAME])]
        notes += layout.notes

    sources = layouts[0].sources
    table = _one_row_each(path, tables, notes, add_up="country" in sources)
    grid = Grid.of(path, table, step_ms)
    if astray := int(((table["time"].to_numpy() - grid.start).astype(np.int64) % step_ms > 0).sum()):
        notes.append(
            f"{astray:,} rows are off the usual {step_ms / 1000:g} s grid. A replay takes the nearest period."
        )
    off, gaps = find_silences(
        grid,
        table,
        zeros_are_meant="offered_mb" in table or ("demand" in sources and _is_plain_trace(layouts[0])),
        on_is_stated="on" in sources and sources["on"].value == "on",
    )
    _mark_silences(table, grid, off, gaps, notes)
    return Counters(table, grid, off, gaps, taken, tuple(left_out), tuple(dict.fromkeys(notes)))


def _is_plain_trace(layout: Layout) -> bool:
    """Whether demand is a curve that someone drew up, rather than a known instrument's record."""
    return "rnti" not in layout.sources["demand"].value.lower()


def _layouts(sheets: list[Sheet], vocabulary: Vocabulary) -> tuple[list[Layout], list[str]]:
    """The sheets that hold records, the main one first. Those with the same header are joined."""
    alike: dict[tuple[str, ...], list[Sheet]] = {}
    for sheet in sheets:
        alike.setdefault(tuple(sheet.frame.columns), []).append(sheet)
    layouts, errors = [], []
    for group in sorted(alike.values(), key=lambda group: -sum(sheet.frame.size for sheet in group)):
        sheet = group[0]
        if len(group) > 1:
            frame = pd.concat([part.frame.assign(**{SHEET_NAME: part.name}) for part in group])
            sheet = replace(sheet, frame=frame, name=", ".join(part.name for part in group))
        try:
            layouts.append(recognise(sheet, vocabulary))
        except InputError as error:
            errors.append(error)
    if not layouts:
        raise errors[0]

    def keys(layout: Layout) -> list[str]:
        return [layout.sources[key].value for key in (*TIME_PARTS, "cell") if key in layout.sources]

    main = max(layouts, key=lambda layout: ("cell" in layout.sources, len(layout.sources.keys() & MEASURES)))
    layouts = [main] + [other for other in layouts if other is not main and keys(other) == keys(main)]
    read = ", ".join(layout.sheet.name for layout in layouts)
    skipped = [sheet.name for sheet in sheets if sheet.name not in read.split(", ")]
    return layouts, [f"Sheets read: {read}." + f" Left out: {some(skipped)}." * bool(skipped)] * (
        len(sheets) > 1
    )


def _narrow(layout: Layout, demand_only: bool) -> None:
    sources = layout.sources
    if demand_only and (best := next((name for name in DEMANDS if name in sources), None)):
        for name in set(MEASURES) - {best}:
            sources.pop(name, None)
    measures = [name for name in MEASURES if name in sources]
    if (
        measures in (["dl_volume_mb"], ["offered_mb"])
        and not sources[measures[0]].unit
        and not sources[measures[0]].mapped
    ):
        sources["demand"] = sources.pop(measures[0])  # Alone and without a unit, it is still a shape.


def _name_cells_apart(layout: Layout) -> None:
    """Cells that are numbered 1, 2, 3 on every site take their site's name."""
    rows = layout.rows
    for label in ("site", "sector", "carrier"):
        if label not in rows:
            continue
        cell, other = (rows[name].cat.codes.to_numpy(np.int64) for name in ("cell", label))
        one_of = np.zeros(cell.max() + 1, dtype=np.int64)
        one_of[cell] = other
        if (one_of[cell] != other).any() and rows.duplicated(["time", "cell"]).mean() > rows.duplicated(
            ["time", "cell", label]
        ).mean() + 0.1:
            parts = [
                rows[name].astype("str") for name in ((label, "cell") if label == "site" else ("cell", label))
            ]
            rows["cell"] = as_labels(parts[0] + "_" + parts[1])
            layout.notes.append(f"Cells' names repeat, so each was joined with its {label}.")


def _tidy(layout: Layout, vocabulary: Vocabulary, step_ms: int, taken: dict[str, str]) -> pd.DataFrame:
    sources, rows = layout.sources, layout.rows
    taken.setdefault("time", " + ".join(str(sources[part]) for part in TIME_PARTS if part in sources))
    taken.setdefault(
        "cell", str(sources.get("cell", "a column each" if layout.cell_columns else "the file's name"))
    )
    table = {"time": rows["time"].to_numpy(), "cell": rows["cell"].array}
    if "end_time" in sources:
        table["time"] = table["time"] - np.timedelta64(step_ms, "ms")
        layout.notes.append("The file gives each period's end. Times were moved back to its start.")
    # Volume comes first, since it settles whether a nearly idle network's PRB use is in per cent.
    for target in sorted(
        (name for name in (*MEASURES, *EXTRAS) if name in sources), key=lambda name: name != "dl_volume_mb"
    ):
        source = sources[target]
        values = _evaluate(layout, source, step_ms)
        text = some([repr(name) for name in layout.cell_columns]) or str(source)
        if kind := vocabulary.kind(target):
            volume_mbps = table["dl_volume_mb"] * 8000 / step_ms if "dl_volume_mb" in table else None
            unit = _unit(layout, target, kind, values, volume_mbps)
            values = _converted(values, unit_sizes(kind)[unit])
            text += f", in {unit}" if unit != "fraction" else ", as a fraction"
        table[target] = values
        taken.setdefault(target, text)
        if source.rivals and not layout.cell_columns:
            layout.notes.append(
                f"{some(list(map(repr, source.rivals)))} could also be {target}. --map chooses."
            )
    if "downtime" in table:
        table.setdefault("on", np.clip(1 - table.pop("downtime"), 0, 1))
        taken.setdefault("on", f"1 - {taken.pop('downtime')}")
    for label in LABELS[1:]:
        if label in rows:
            table[label] = rows[label].array
            taken.setdefault(label, str(sources[label]))
    return pd.DataFrame(table, copy=False)


def _converted(values: Floats, size: float) -> Floats:
    # Rounding keeps 13.8 % from becoming 0.13800000000000001.
    return values if size == 1 else np.round(values * size, 10)


def _evaluate(layout: Layout, source: Source, step_ms: int) -> Floats:
    numbers = layout.numbers
    values = numbers[source.value]
    if (negative := values < 0).any():
        layout.notes.append(
            f"{negative.sum():,} negative values of {source.value!r} were taken as missing, the first at "
            f"{layout.sheet.place(layout.rows.index[negative.argmax()])}."
        )
        values = np.where(negative, np.nan, values)
    for name in source.plus:
        values = values + np.nan_to_num(numbers[name])
    for name in source.minus:
        values = np.maximum(values - numbers[name], 0)
    if source.over in PERIOD_DIVISORS_MS:
        return values / (step_ms / PERIOD_DIVISORS_MS[source.over])
    if source.over:
        return values / np.where(numbers[source.over] > 0, numbers[source.over], np.nan)
    return values


def _unit(layout: Layout, target: str, kind: str, values: Floats, volume_mbps: Floats | None) -> str:
    """The stated unit, or the only one that makes the values possible in LTE."""
    source = layout.sources[target]
    if source.unit and (kind != "share" or source.mapped or source.over):
        return source.unit
    positive = values[values > 0]
    if kind == "share":
        if positive.size and positive.max() > 150:
            raise InputError(
                f"{layout.sheet.path}: {source.value!r} reaches {positive.max():g}, "
                f"so it is no share or percentage. Name the right column with --map {target}=COLUMN."
            )
        if positive.size and positive.max() > 1.5:
            return "%"
        if (
            target == "prb_utilisation"
            and source.value != target
            and volume_mbps is not None
            and positive.size
        ):
            full_load_mbps = np.nansum(volume_mbps[values > 0]) / positive.sum()
            if source.unit == "%" and full_load_mbps < 0.7:  # No cell is that slow.
                return "%"
        if source.unit == "%" and target != "on":
            layout.notes.append(
                f"{source.value!r} says % but stays within 0 to 1, so it was read as a fraction."
            )
        return "fraction"
    if kind == "rate":
        typical = float(np.median(positive)) if positive.size else 1.0
        for unit, low, high in (("Mbit/s", 0.1, 300), ("kbit/s", 1000, 300e3), ("bit/s", 1e6, 300e6)):
            if low <= typical <= high:
                layout.notes.append(
                    f"{source.value!r} states no unit. Only {unit} makes its median, {typical:g}, likely."
                )
                return unit
    raise InputError(
        f"{layout.sheet.path}: the unit of {source.value!r} cannot be told. Give it with "
        f'--map "{target}={source.value}:UNIT", where UNIT is one of {", ".join(unit_sizes(kind))}.'
    )


def _one_row_each(path: Path, tables: list[pd.DataFrame], notes: list[str], *, add_up: bool) -> pd.DataFrame:
    """The rows in order of time and cell, with repeats resolved."""
    table = pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
    table = table[[name for name in ("time", "cell", *MEASURES, *EXTRAS, *LABELS[1:]) if name in table]]
    cell = table["cell"].astype("category")
    names = cell.cat.categories[np.bincount(cell.cat.codes, minlength=len(cell.cat.categories)) > 0]
    table["cell"] = cell.cat.set_categories(sorted(names))
    times = table["time"].to_numpy()
    key = (times - times.min()).astype(np.int64) * len(names) + table["cell"].cat.codes.to_numpy()
    if (np.diff(key) < 0).any():
        order = np.argsort(key)
        if not np.diff(key[order]).all():  # Repeats must keep their order, which the quicker sort does not.
            order = np.argsort(key, kind="stable")
        table, key = table.take(order).reset_index(drop=True), key[order]
    again = np.diff(key) == 0
    if not again.any():
        return table

    repeated = np.r_[again, False] | np.r_[False, again]
    values = [name for name in (*MEASURES, *EXTRAS) if name in table]
    groups = table[repeated].groupby(key[repeated])
    merged = groups.last()
    if add_up:
        merged[values] = groups[values].sum(min_count=1)
        notes.append("Each square's rows for different country codes were added up.")
    else:
        low, high = groups[values].min(), groups[values].max()
        differ = (high - low > 1e-6 * high).any(axis=1)
        _resolve_conflicts(path, merged, differ, groups[values].mean(), len(table) - int(again.sum()), notes)
        if len(tables) == 1 and (same := int((groups.size() - 1)[~differ].sum())):
            notes.append(f"{same:,} repeated rows were counted once.")
    return pd.concat([table[~repeated].set_index(key[~repeated]), merged]).sort_index().reset_index(drop=True)


def _resolve_conflicts(
    path: Path, merged: pd.DataFrame, differ: pd.Series, means: pd.DataFrame, rows: int, notes: list[str]
) -> None:
    time = merged["time"].dt
    autumn_night = (
        time.month.isin([3, 4, 9, 10, 11]) & time.hour.isin([23, 0, 1, 2, 3]) & (time.day_of_week >= 3)
    )
    hours = time.floor("h")[differ]
    once_that_day = (
        hours.groupby(hours.dt.date).transform("nunique").eq(1).reindex(merged.index, fill_value=False)
    )
    clock_change = differ & autumn_night & once_that_day
    if clock_change.any():
        merged.loc[clock_change, means.columns] = means[clock_change]
        first = show_time(merged["time"][clock_change].to_numpy()[0])
        notes.append(
            f"The hour from {first} comes twice, as when the clocks go back. Its two records were averaged."
        )
    if (conflicts := merged[differ & ~clock_change]).empty:
        return
    example = f"{conflicts['cell'].iloc[0]} at {show_time(conflicts['time'].to_numpy()[0])}"
    if len(conflicts) > 0.2 * rows:
        raise InputError(
            f"{path}: there are several different rows for {example}, "
            f"and so for {len(conflicts):,} of {rows:,} periods. "
            "Name the column that tells them apart with --map cell=COLUMN or --map hour=COLUMN."
        )
    notes.append(
        f"{len(conflicts):,} periods have rows that disagree, first {example}. The later row was kept."
    )


def _mark_silences(table: pd.DataFrame, grid: Grid, off: Mask, gaps: Mask, notes: list[str]) -> None:
    if off.any():
        share = table["on"].fillna(1.0) if "on" in table else 1.0
        table["on"] = np.where(off.ravel()[grid.place], 0.0, share)
        notes.append(f"Switched off, which counts as no traffic: {describe(grid, off)}.")
    if gaps.any():
        in_gap = gaps.ravel()[grid.place]
        measures = [name for name in MEASURES if name in table]
        zeros = (table.loc[in_gap, measures] == 0).any(axis=None)
        if zeros:
            table.loc[in_gap, measures] = np.nan
        written = " Some of it is written as zeros." * bool(zeros)
        notes.append(f"Gaps in the record, which are not zero traffic: {describe(grid, gaps)}.{written}")
