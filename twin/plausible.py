"""The other twins that fit the same counters: the scenario with some of its values scaled and shifted."""

import csv
import io
import math
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from pydantic import ValidationError

from celltwin.common.errors import InputError, nearest_choice
from celltwin.data.text import decode, read_bytes
from celltwin.twin.inputs import stamp
from celltwin.twin.scenario import Link, Network, Propagation, Scenario, UeGroup
from celltwin.twin.settings import SETTINGS, CellSettings, Section
from celltwin.twin.spelling import explain
from celltwin.twin.units import LONGEST_MS, PositiveSpan

COLUMNS = ("twin", "table", "name", "key", "factor", "shift")
_TABLES: dict[str, type[Section]] = {
    "cells": CellSettings,
    "ues": UeGroup,
    "link": Link,
    "propagation": Propagation,
    "network": Network,
    "settings": CellSettings,
}
_OF_ENTRIES = ("cells", "ues")
_CARRIERS, UNSEEN = "carriers", "unseen"
_DEFAULT_BY_CELL = ("tilt_deg", "tx_power_dbm", "reselection_priority")
_REMEDY = "Calibrate again, or go on without the plausible twins: --set fit.twins=false"


class _Key(NamedTuple):
    """A key that holds numbers, and the range of those."""

    attribute: str
    low: float
    high: float
    whole: bool


_OF_CARRIERS = {"bandwidth_mhz": _Key("bandwidth_mhz", 1.4, 100, whole=False)}


class _Row(NamedTuple):
    key: _Key
    item: str
    """Of a value by carrier, as in `camping.L800`. If blank, all of them."""
    factor: float
    shift: float
    unseen: bool

    def applied_to(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._one(one) if self.item in ("", name) else one for name, one in value.items()}
        if self.item:
            return value
        return [self._one(one) for one in value] if isinstance(value, list) else self._one(value)

    def _one(self, value: float) -> float:
        held = min(max(value * self.factor + self.shift, self.key.low), self.key.high)
        return round(held) if self.key.whole else float(held)


_Twin = dict[tuple[str, str], list[_Row]]
"""Its rows, by table and entry."""


def count_twins(scenario: Scenario) -> int:
    return len(_twins_of(scenario))


def plausible_twin(scenario: Scenario, number: int, *, unseen: bool = True) -> Scenario:
    """Twin `number`, counted from 1. It has no twins of its own.

    `unseen` includes the doubts that leave no trace in the counters until something is changed.
    """
    twins = _twins_of(scenario)
    if not 1 <= number <= len(twins):
        raise InputError(f"fit.twins: there is no twin {number}, since the scenario has {len(twins)}.")
    tables: dict[str, Any] = {table: dict(getattr(scenario, table)) for table in _OF_ENTRIES}
    excused, guessed_mhz, instead_mhz = list(scenario.unused), scenario.fit.guessed_mhz, {}
    for (table, name), all_rows in twins[number - 1].items():
        rows = [row for row in all_rows if unseen or not row.unseen]
        if table == _CARRIERS:
            # Not `carriers` itself: a width that a study gives is known, and must hold in every twin.
            for row in rows if name in guessed_mhz else ():
                instead_mhz[name] = row.applied_to(guessed_mhz[name])
            continue
        holder, slot = (tables[table], name) if table in _OF_ENTRIES else (tables, table)
        if (section := holder.get(name) if name else getattr(scenario, table)) is None:
            continue
        place, values = f"{table}.{name}" if name else table, _varied(section, table, rows)
        try:
            # Given an instance, this checks only the rules between keys.
            holder[slot] = type(section).model_validate(section.model_copy(update=values))
        except ValidationError as error:
            raise InputError(
                f"{scenario.fit.twins}: in twin {number}, {place}: {explain(error)[1]}. {_REMEDY}"
            ) from None
        if not name:  # If such a key has no effect here, that is no mistake of the user's.
            excused += [f"{table}.{_TABLES[table].model_fields[key].alias or key}" for key in values]
    inputs = {path: known for path, known in scenario.inputs.items() if path != scenario.fit.twins}
    fit = scenario.fit.model_copy(update={"twins": None, "instead_mhz": instead_mhz})
    return scenario.model_copy(update=tables | {"fit": fit, "inputs": inputs, "unused": excused})


def _varied(section: Section, table: str, rows: list[_Row]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for row in rows:
        attribute = row.key.attribute
        # Such a value comes from elsewhere, and the default here would hide it.
        inherited = table == "cells" or (table == "settings" and attribute in _DEFAULT_BY_CELL)
        value = values.get(attribute, getattr(section, attribute))
        if value is not None and (not inherited or attribute in section.model_fields_set):
            values[attribute] = row.applied_to(value)
    return values


def _twins_of(scenario: Scenario) -> list[_Twin]:
    if scenario.fit.twins is None:
        return []
    path = Path(scenario.fit.twins)
    try:
        return _read(path, stamp(path))
    except InputError as error:
        raise InputError(f"fit.twins: {error} {_REMEDY}") from None


@lru_cache(4)
def _read(path: Path, stamp: tuple[int, ...]) -> list[_Twin]:
    text = decode(content, path) if (content := read_bytes(path)) else ""
    lines = csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""))
    twins: dict[int, _Twin] = {}
    try:
        header = [name.strip().casefold() for name in next(lines, [])]
        if missing := [name for name in COLUMNS if name not in header]:
            raise ValueError(f"there is no column {missing[0]}. The header must be {','.join(COLUMNS)}.")
        order = [header.index(name) for name in (*COLUMNS, UNSEEN) if name in header]
        for fields in filter(any, lines):
            if len(fields) != len(header):
                raise ValueError(f"it has {len(fields)} values, and the header has {len(header)}.")
            number, table, name, row = _parsed(*[fields[column].strip() for column in order])
            twins.setdefault(number, {}).setdefault((table, name), []).append(row)
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {max(lines.line_num, 1)}: {str(error).rstrip('.')}.") from None
    numbers = range(1, max(len(twins), 1) + 1)
    if absent := [number for number in numbers if number not in twins]:
        raise InputError(f"{path}: twin {absent[0]} has no rows. The twins are numbered from 1, with no gap.")
    return [twins[number] for number in numbers]


def _parsed(
    twin: str, table: str, name: str, key: str, factor: str, shift: str, unseen: str = ""
) -> tuple[int, str, str, _Row]:
    if not twin.isdecimal() or not int(twin):
        raise ValueError(f"twin must be a whole number from 1, not {twin!r}.")
    if table not in (tables := [*_TABLES, _CARRIERS]):
        raise ValueError(f"the table {table!r} is unknown. {nearest_choice(table, tables)}")
    if bool(name) != (table in (*_OF_ENTRIES, _CARRIERS)):
        raise ValueError(f"name must be {'blank' if name else 'given'} for the table {table}.")
    key, _, item = key.partition(".")
    if key not in (keys := _OF_CARRIERS if table == _CARRIERS else _keys_of(table)):
        raise ValueError(f"{key!r} is not a key of {table} that holds numbers. {nearest_choice(key, keys)}")
    row = _Row(keys[key], item, _number(factor, "factor"), _number(shift, "shift"), bool(unseen))
    return int(twin), table, name, row


def _number(text: str, column: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{column} must be a number, not {text!r}.")
    return number


@cache
def _keys_of(table: str) -> dict[str, _Key]:
    """The ranges are read from the schema, so that no twin needs validating. Spans count milliseconds."""
    keys = {}
    for attribute, field in _TABLES[table].model_fields.items():
        parts = [*field.metadata, *_parts(field.annotation)]
        types = {part for part in parts if isinstance(part, type)} - {NoneType}
        if types not in ({int}, {float}):
            continue
        lows: list[float] = [part.ge for part in parts if hasattr(part, "ge")]
        lows += [math.nextafter(part.gt, math.inf) for part in parts if hasattr(part, "gt")]
        highs: list[float] = [part.le for part in parts if hasattr(part, "le")]
        highs += [math.nextafter(part.lt, -math.inf) for part in parts if hasattr(part, "lt")]
        if field.alias:
            lows, highs = [*lows, get_args(PositiveSpan)[1] in parts], [*highs, LONGEST_MS]
        if _TABLES[table] is CellSettings and attribute in SETTINGS:
            lows, highs = [SETTINGS[attribute].low], [SETTINGS[attribute].high]
        if lows and highs:
            keys[field.alias or attribute] = _Key(attribute, max(lows), min(highs), int in types)
    return keys


def _parts(annotation: Any) -> Iterator[Any]:
    """The types and limits in an annotation, through its unions, lists and values by name."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (None, tuple, Literal):
        yield origin or annotation
    elif origin is Annotated:
        yield from _parts(arguments[0])
        yield from (limit for note in arguments[1:] for limit in getattr(note, "metadata", ()))
    else:
        yield from (part for one in arguments[origin is dict :] for part in _parts(one))
