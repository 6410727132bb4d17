"""A snapshot as a file, and how older versions open: NumPy's .npz, with a JSON header and no pickle."""

import hashlib
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from celltwin.common.arrays import Array
from celltwin.common.errors import InputError
from celltwin.common.files import replacing, stored_version
from celltwin.data.text import MOST_BYTES
from celltwin.twin.inputs import FILE_KEYS, digest
from celltwin.twin.kernels import state
from celltwin.twin.kernels.memory import new_table
from celltwin.twin.loader import Overrides, load_scenario, parse_overrides
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.scenario import Scenario
from celltwin.twin.snapshot import Snapshot, live_tables
from celltwin.twin.state_checks import check_state, fields_of
from celltwin.twin.static_tables import static_tables_of

FORMAT, VERSION = "celltwin-snapshot", 3
_RENAMED = {
    "block": {"ue": "link", "gathered": "combined_sinr"},
    "cell": {"payload": "data_share"},
    "link": {"floor": "fixed_impairment", "rest": "far_interference"},
}
_FIXED_FIELDS = {
    "ue": ("group", "home", "stream", "traffic", "usual_carrier", "link", "secondaries", "first_secondary"),
    "link": ("ue", "secondary"),
    "carrier": ("air", "first_cell", "cells"),
    "cell": ("carrier", "grid", "air", "site", "prbs", "simulated", "quality", "peak_bits", "seen_factor"),
}


def _digest(header: Mapping[str, Any], tables: Mapping[str, Array]) -> str:
    whole = hashlib.sha256(
        json.dumps({key: header[key] for key in sorted(header.keys() - {"sha256"})}).encode()
    )
    for name in sorted(tables):
        for _, values in fields_of(tables[name]):  # Not the padding between them.
            whole.update(values.tobytes())
    return whole.hexdigest()


def save(snapshot: Snapshot, scenario_text: str, path: Path) -> None:
    """The paths in `scenario_text` lead from where the file will be read."""
    header: dict[str, Any] = {"format": FORMAT, "version": VERSION, "seed": int(snapshot.seed)}
    header |= {"changes_made": snapshot.changes_made, "scenario": scenario_text}
    header["sha256"] = _digest(header, snapshot.tables)
    tables: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        **snapshot.tables,
    }
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **tables)


def load(
    path: Path, scenario: Scenario | None = None, overrides: Overrides = None
) -> tuple[Scenario, Snapshot]:
    """A `scenario` stands in for the file's own, whose inputs may have moved."""
    for key in parse_overrides(overrides).keys() - set(FILE_KEYS):
        raise InputError(f"{key}: a snapshot keeps its scenario. Only {', '.join(FILE_KEYS)} can be given.")
    try:
        saved = _read(path)
        return _opened(path, json.loads(saved.pop("header").tobytes()), saved, scenario, overrides)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: not a whole snapshot ({error}). Copy or save it again.") from None


def _read(path: Path) -> dict[str, Array]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    try:
        with file, np.load(file, allow_pickle=False) as saved:
            if sum(member.file_size for member in saved.zip.infolist()) <= MOST_BYTES:
                return dict(saved)
    except Exception as error:  # A damaged archive fails in a dozen ways.
        raise ValueError("it is damaged, or another kind of file") from error
    raise InputError(f"{path}: unpacks to over the limit of {MOST_BYTES / 1e9:g} GB.")


def _opened(
    path: Path,
    header: dict[str, Any],
    saved: Mapping[str, Array],
    scenario: Scenario | None,
    overrides: Overrides,
) -> tuple[Scenario, Snapshot]:
    version = stored_version(path, header, FORMAT, VERSION)
    if version > 1 and header["sha256"] != _digest(header, saved):
        raise ValueError("its content does not match its digest")
    try:
        scenario = scenario or load_scenario(tomllib.loads(header["scenario"]), overrides, folder=path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for name, sha256 in header["inputs"].items() if version == 1 else ():
        if digest(Path(name)) != sha256:
            raise InputError(f"{path}: {name} has changed since this was saved. Put back the file as it was.")
    resolved = resolve_scenario(scenario)
    fresh = static_tables_of(resolved).tables
    skipped = ("total", "gauge") if version < 3 else ()
    tables = {name: _by_field(name, saved[name], fresh[name], skipped) for name in live_tables(saved["run"])}
    if version == 1:
        _start_counting_coverage(tables)
    if version < 3:
        _make_links_primary(tables, saved)
    seed, changes_made = int(header["seed"]), int(header["changes_made"])
    if not (0 <= seed < 2**63 and 0 <= changes_made <= len(resolved.changes)):
        raise ValueError("its header is out of range")
    if changes_made < len(resolved.changes) and resolved.changes[changes_made][0] < tables["run"]["now_ms"]:
        raise ValueError("it has missed a scheduled change")
    check_state(tables, fresh)
    link = tables["link"]  # The way back along the lists follows from the way forward, which is checked.
    leading = np.flatnonzero(link["listed"] & (link["next"] >= 0))
    link["previous"][link["next"][leading]] = leading
    return scenario, Snapshot(resolved, seed, changes_made, tables)


def _by_field(name: str, saved: Array, fresh: Array, skipped: tuple[str, ...]) -> Array:
    """A field that the file lacks, or that the scenario fixes, keeps its value at time zero."""
    if saved.shape != fresh.shape:
        raise ValueError(f"its table {name} does not fit its scenario")
    table, found = new_table(name, len(fresh)), dict(fields_of(saved))
    table[:] = fresh
    found |= {new: found[old] for old, new in _RENAMED.get(name, {}).items() if old in found}
    for field, values in fields_of(table):
        if field in found and field not in ("to_cache_line", *_FIXED_FIELDS.get(name, ()), *skipped):
            # Totals that are newer than the file come last, and start at 0.
            values[..., : found[field].shape[-1] if field == "total" else None] = found[field]
    return table


def _make_links_primary(tables: Mapping[str, Array], saved: Mapping[str, Array]) -> None:
    """Each UE had one link, in the row of its own number, and cells had no totals of aggregation."""
    ue, link, cell = tables["ue"], tables["link"], tables["cell"]
    link["cell"], link["key"], link["listed"] = ue["booked_cell"], ue["key"], ue["listed"]
    link["settled_ms"], link["rank"] = cell["settled_ms"][link["cell"]], link["rank"].clip(1)
    ue["in_flight_bits"] = saved["link"]["in_flight_bits"]
    kept = np.r_[: state.SECONDARY_MS, state.GAUGES : state.SECONDARY_BITS]
    cell["total"][:, kept], cell["gauge"][:, : state.SECONDARY_MS] = (
        saved["cell"]["total"],
        saved["cell"]["gauge"],
    )


def _start_counting_coverage(tables: Mapping[str, Array]) -> None:
    ue = tables["ue"]
    seen = tables["cell"]["simulated"][ue["cell"]] & (ue["phase"] != state.PARKED)
    ue["booked_service"] = np.where(ue["phase"] == state.NO_SERVICE, state.UNCOVERED, state.COVERED) * seen
    ue["service_ms"][np.arange(len(ue)), ue["booked_service"]] = -tables["run"]["now_ms"]
