"""Counters that refine a calibration. A fault in one costs only that column, and leaves a note."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from celltwin.common.arrays import Floats
from celltwin.common.errors import InputError
from celltwin.data.columns import Source, Vocabulary, spaced
from celltwin.data.layout import ATTEMPTS, SUPPLEMENTS, Layout
from celltwin.data.numbers import read_numbers
from celltwin.data.quantities import read_quantity
from celltwin.data.technology import technology_of_columns
from celltwin.data.titles import (
    aggregating_users,
    handover_counts,
    most_connected,
    setup_count,
    uncounted_handovers,
)

_TA_STEP_M = 78.12
"""Half of what light travels in 16 Ts (TS 36.213, 4.2.3)."""
_IN_TA_STEPS = r"\b(index|idx|steps?|16 ?ts|78( \d+)? ?m?)\b"


def add_supplements(
    layout: Layout,
    vocabulary: Vocabulary,
    table: pd.DataFrame,
    taken: dict[str, str],
    wanted: Collection[str],
    *,
    step_ms: int,
    decimal: str | None,
) -> None:
    """Adds those of `wanted` that the sheet has to its tidy table."""
    if layout.cell_columns:
        return
    reader = _Reader(layout, vocabulary, table, step_ms, decimal)
    used = []
    for target in (*SUPPLEMENTS, "connections"):
        if target not in wanted or target in layout.sources:
            continue
        try:
            found = reader.read(target)
        except InputError as error:
            reason = str(error).removeprefix(str(layout.sheet.path)).lstrip(":, ")
            where = f" of sheet {layout.sheet.name!r}" * bool(layout.sheet.name)
            layout.notes.append(f"{target} was left out{where}: {reason}")
            continue
        if found and np.isfinite(found[0]).any():
            table[ATTEMPTS if target == "connections" else target] = found[0]
            taken.setdefault(target, found[1])
            used += found[2]
    layout.supplied += used


def has_supplements(layout: Layout, vocabulary: Vocabulary) -> bool:
    """By the header alone."""
    header = layout.unused()
    return bool(
        any(vocabulary.offers(target, header) for target in SUPPLEMENTS)
        or handover_counts(header)
        or aggregating_users(header)
        or setup_count(header)
    )


_Found = tuple[Floats, str, list[str]]
"""The values, how they were made, and from which columns."""


class _Reader:
    def __init__(
        self, layout: Layout, vocabulary: Vocabulary, table: pd.DataFrame, step_ms: int, decimal: str | None
    ) -> None:
        self._layout, self._vocabulary, self._table = layout, vocabulary, table
        self._step_ms, self._decimal = step_ms, decimal
        self._unused = layout.unused()

    def read(self, target: str) -> _Found | None:
        if target == "connections":
            source = setup_count(self._unused)
        else:
            source = self._vocabulary.find(self._layout.sheet, target)
        if source and not source.mapped and source.value not in self._unused:
            return None
        if not source and target in ("aggregating_share", "aggregated_carriers"):
            return self._aggregation(target)
        if not source and target == "handovers":
            source = handover_counts(self._unused)
        if not source:
            return None
        if target == "aggregating_share" and source.over:
            return _share(self._evaluate(source), str(source), source.columns)
        if target == "aggregating_share" and not source.mapped and source.value != target:
            users = self._evaluate(source)
            if not np.nan_to_num(users % 1).any():  # With decimals, a reporting tool has divided already.
                users = users / source.stored_times
            return self._of_connected(users, source)
        if target == "timing_advance_m":
            source = self._in_metres(source)
        own = replace(self._layout, sources={target: source}, numbers=self._numbers(source.columns))
        values, conversion = read_quantity(own, self._vocabulary, target, self._step_ms, None)
        if target == "timing_advance_m":
            values = np.where(values > 0, values, np.nan)  # Exports write 0 where no UE was measured.
        if target == "aggregated_carriers" and (values < 2).any():
            raise InputError(f"{source} is {np.nanmin(values):g}, and aggregation takes 2 carriers or more.")
        if not source.mapped and source.value != target:
            self._check_meaning(target, source, values)
        return values, f"{source}{conversion}", source.columns

    def _numbers(self, names: list[str]) -> dict[str, Floats]:
        layout = self._layout
        return read_numbers(layout.sheet, names, self._decimal, beside=layout.numbers)

    def _evaluate(self, source: Source) -> Floats:
        numbers = self._numbers(source.columns)
        return source.evaluate({name: np.where(own < 0, np.nan, own) for name, own in numbers.items()})

    def _in_metres(self, source: Source) -> Source:
        if source.unit_mapped or not re.search(_IN_TA_STEPS, spaced(source.value)):
            return source
        if technology_of_columns(self._layout.sources) == "NR":
            raise InputError(f"{source} counts steps, whose length in NR depends on the subcarrier spacing.")
        return replace(source, unit="m", scale=source.scale * _TA_STEP_M)

    def _check_meaning(self, target: str, source: Source, values: Floats) -> None:
        """Stops at values that belie the name by which they were found."""
        positive = values[values > 0]
        if not positive.size:
            return
        anyway = f"To use it, give {self._layout.sheet.remedy.map(target, ' + '.join(source.columns))}."
        if target in ("handovers", "connections"):
            for name, own in self._numbers(source.columns).items():
                if _is_rate(own[own > 0]):
                    raise InputError(f"{name!r} looks like a rate rather than a count. {anyway}")
        if target == "handovers" and (uncounted := uncounted_handovers(source.columns)):
            if uncounted & {("intra", "within"), ("intra", "x2")}:
                raise InputError(f"{source} lacks some of the commonest kinds of handover. {anyway}")
            self._layout.notes.append(f"{source} lacks handovers between frequencies or over S1.")
        if target == "timing_advance_m" and np.median(positive) < 10:
            raise InputError(f"{source} would put most UEs within 10 m of the antenna. {anyway}")
        if target == "energy_kwh" and "site" in self._table:
            keys = [self._table["time"], self._table["site"]]
            sites = pd.Series(values).where(values > 0).groupby(keys, observed=True)
            shared = (sites.min() == sites.max())[sites.count() > 1]
            if shared.size and shared.mean() > 0.95:
                self._layout.notes.append(f"{source} is the same in all cells of a site, so is the site's.")

    def _aggregation(self, target: str) -> _Found | None:
        """From counts of users by their number of carriers."""
        if not (users := aggregating_users(self._unused)):
            return None
        first, *rest = names = list(users.carriers)
        total = Source(first, tuple(rest))
        if target == "aggregated_carriers":
            if len(names) < 2 and users.carriers[first] != 2:
                return None
            count = self._evaluate(total)
            weighted = sum(n * np.nan_to_num(self._evaluate(Source(c))) for c, n in users.carriers.items())
            mean = np.round(weighted / np.where(count > 0, count, np.nan), 10)
            return mean, f"the mean over {total}", names
        if min(users.carriers.values()) > 2:
            raise InputError(f"{total} leaves out the users with two carriers.")
        if users.is_peak and (peak := most_connected(self._unused)):
            total = replace(total, over=peak)
            return _share(self._evaluate(total), str(total), total.columns)
        if users.is_peak:
            raise InputError(f"there is no maximum of connected users to divide {total} by.")
        return self._of_connected(self._evaluate(total), total)

    def _of_connected(self, users: Floats, source: Source) -> _Found:
        if "connected_users" not in self._table:
            raise InputError(f"there is no connected_users to divide {source} by.")
        connected = self._table["connected_users"].to_numpy()
        ratio = users / np.where(connected > 0, connected, np.nan)
        return _share(ratio, f"{source}, over connected_users", source.columns)


def _share(ratio: Floats, text: str, names: list[str]) -> _Found:
    # Peaks that fall at different moments add up to somewhat more than the peak of the whole.
    if (ratio > 2).sum() > 0.1 * (ratio > 0).sum():
        raise InputError(f"{text} is often over 2, so it is no share.")
    return np.round(np.minimum(ratio, 1), 10), f"{text}, at most 1", names


def _is_rate(positive: Floats) -> bool:
    """Whether values crowd under 1 or 100, as a success rate's do."""
    if not positive.size:
        return False
    highest, typical = positive.max(), np.median(positive)
    return bool((highest <= 100 and typical >= 90) or (highest <= 1 and (positive < 1).any()))
