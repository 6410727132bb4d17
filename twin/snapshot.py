"""A twin's state, in memory and as a file: NumPy's .npz, with a JSON header and no pickle."""

import hashlib
import json
import tomllib
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from celltwin.data.errors import InputError
from celltwin.data.text import MOST_BYTES, read_bytes
from celltwin.twin.blueprint import Blueprint, blueprint_of, input_files
from celltwin.twin.kernels import state
from celltwin.twin.kernels.memory import new_table
from celltwin.twin.loader import dump_scenario, load_scenario
from celltwin.twin.propagation import Array
from celltwin.twin.scenario import Scenario
from celltwin.twin.world import world_of

FORMAT, VERSION = "celltwin-snapshot", 1


@dataclass(frozen=True)
class Snapshot:
    blueprint: Blueprint
    seed: int
    changes_made: int
    tables: Mapping[str, Array]

    @property
    def now_ms(self) -> int:
        return int(self.tables["run"]["now_ms"][0])

    @property
    def size_bytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values())


def live_tables(run: Array) -> list[str]:
    """At `flow` there are no transport blocks to keep."""
    return [name for name in state.STATE_TABLES if name != "block" or run["fidelity"][0] == state.TTI]


def same_world(a: Blueprint, b: Blueprint) -> bool:
    return blueprint_of(a.scenario) is blueprint_of(b.scenario)


def _input_digests(scenario: Scenario) -> dict[str, str]:
    return {str(path): hashlib.sha256(read_bytes(path)).hexdigest() for path in input_files(scenario)}


def save(snapshot: Snapshot, scenario: Scenario, path: Path) -> None:
    header = {
        "format": FORMAT,
        "version": VERSION,
        "seed": snapshot.seed,
        "changes_made": snapshot.changes_made,
    }
    header |= {"scenario": dump_scenario(scenario), "inputs": _input_digests(scenario)}
    tables: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        **snapshot.tables,
    }
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("wb") as file:
        np.savez_compressed(file, **tables)
    partial.replace(path)


def load(path: Path) -> tuple[Scenario, Snapshot]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise InputError(f"{path}: unpacks to over the limit of {MOST_BYTES / 1e9:g} GB.")
        with np.load(path, allow_pickle=False) as saved:
            return _opened(path, json.loads(saved["header"].tobytes()), saved)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}.") from None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a whole snapshot ({error}). Copy or save it again.") from None


def _opened(path: Path, header: dict[str, Any], saved: Any) -> tuple[Scenario, Snapshot]:
    if header["format"] != FORMAT:
        raise ValueError("another format")
    if header["version"] > VERSION:
        raise InputError(
            f"{path}: version {header['version']} is newer than this celltwin reads. Upgrade celltwin."
        )
    scenario = load_scenario(tomllib.loads(header["scenario"]))
    for name, digest in _input_digests(scenario).items():
        if header["inputs"][name] != digest:
            raise InputError(f"{path}: {name} has changed since this was saved. Put back the file as it was.")
    blueprint = blueprint_of(scenario)
    fresh, tables = world_of(blueprint).tables, {}
    for name in live_tables(saved["run"]):
        table, tables[name] = saved[name], new_table(name, len(fresh[name]))
        if table.shape != fresh[name].shape or table.dtype.names != fresh[name].dtype.names:
            raise ValueError(f"its table {name} does not fit its scenario")
        tables[name][:] = table
    _check_indices(tables, fresh)
    return scenario, Snapshot(blueprint, int(header["seed"]), int(header["changes_made"]), tables)


def _check_indices(tables: Mapping[str, Array], fresh: Mapping[str, Array]) -> None:
    """Kernels follow these without looking."""
    cells, ues = len(fresh["cell"]), len(fresh["ue"])
    places = len(fresh["spot"]) // len(fresh["carrier"])
    ranges = {"ue": {"place": (0, places), "previous_cell": (-1, cells)}, "cell": {"head": (-1, ues)}}
    ranges["ue"] |= dict.fromkeys(("cell", "booked_cell", "target"), (0, cells))
    ranges["link"], ranges["block"] = {"next": (-1, ues), "heard_cell": (0, cells)}, {"ue": (0, max(ues, 1))}
    for name in ranges.keys() & tables.keys():
        for field, (low, end) in ranges[name].items():
            if ((tables[name][field] < low) | (tables[name][field] >= end)).any():
                raise ValueError(f"{name}.{field} is out of range")
    for name, fields in {
        "ue": ("group", "home", "stream"),
        "cell": ("carrier", "curve"),
        "carrier": ("prbs",),
    }.items():
        if any((tables[name][field] != fresh[name][field]).any() for field in fields):
            raise ValueError(f"its table {name} does not fit its scenario")
