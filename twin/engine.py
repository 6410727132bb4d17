"""The twin: a network on a SimPy calendar, with the means to look at it, steer it and save it."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import simpy

from celltwin.common.arrays import Array
from celltwin.common.errors import InputError
from celltwin.twin import snapshot_file
from celltwin.twin.appointments import Appointment
from celltwin.twin.event_calendar import Calendar
from celltwin.twin.hearing import Hearing
from celltwin.twin.journal import Journal
from celltwin.twin.kernels import loop, readings, state
from celltwin.twin.kernels.memory import Memory, checked_indices, new_table
from celltwin.twin.loader import Overrides, ScenarioSource, dump_scenario, load_scenario
from celltwin.twin.resolved import resolve_scenario
from celltwin.twin.settings_vector import SettingsVector
from celltwin.twin.snapshot import Snapshot, live_tables, same_scenario
from celltwin.twin.static_tables import static_tables_of
from celltwin.twin.tables import watch_tables
from celltwin.twin.views import Cell, Directory, Enb, Ue

if TYPE_CHECKING:
    import networkx as nx

MOST_DOWNLOAD_BYTES = 10**12


class Twin(Calendar):
    """A running network. `now` counts whole milliseconds."""

    def __init__(
        self, scenario: ScenarioSource, overrides: Overrides = None, *, seed: int | None = None
    ) -> None:
        super().__init__()
        self.scenario = load_scenario(scenario, overrides)
        self.resolved = resolve_scenario(self.scenario)
        self.static, self.layout = static_tables_of(self.resolved), self.resolved.layout
        self.start: datetime = self.static.curves.start
        self.duration_ms = self.simulated_ms(self.scenario.duration_ms)
        self.notes = [
            *self.scenario.caveats,
            *self.resolved.notes,
            *self.layout.notes,
            *self.static.curves.notes,
        ]
        """What the readers of the scenario's files assumed or left out."""
        own = {name: new_table(name, len(self.static.tables[name])) for name in state.STATE_TABLES}
        watch = watch_tables(self.static.tables["config"])
        self.memory = Memory(self.static.tables | own | watch)
        self._journal = Journal(self, self._order)
        self.listeners: list[Callable[[Array, Array], None]] = []
        """Each is called with the journal's entries and grants."""
        self._hearing = Hearing(self.static)
        self.reset(self.scenario.seed if seed is None else seed)

    # Time

    @property
    def clock_ms(self) -> int:
        """How far the scenario's clock has run, which training windows make faster than `now`."""
        return round(self.now * self.resolved.speedup)

    def simulated_ms(self, clock_ms: int) -> int:
        """The two differ only with training windows."""
        return round(clock_ms / self.resolved.speedup)

    def next_multiple_ms(self, period_ms: int) -> int:
        """The next time at which a period of the clock ends, or else the run does."""
        periods = int((self.now + 0.5) * self.resolved.speedup // period_ms) + 1
        return min(max(self.simulated_ms(periods * period_ms), int(self.now) + 1), self.duration_ms)

    def time_at(self, now_ms: float) -> datetime:
        return self.start + timedelta(milliseconds=round(now_ms * self.resolved.speedup))

    def times_at(self, now_ms: Array) -> Array:
        return np.datetime64(self.start, "ms") + np.rint(now_ms * self.resolved.speedup).astype(
            "timedelta64[ms]"
        )

    @property
    def time(self) -> datetime:
        return self.time_at(self.now)

    def _stride(self, until_ms: int) -> None:
        self._order(loop.ADVANCE, until_ms)

    def _order(self, order: int, a: int = 0, b: int = 0, c: int = 0) -> None:
        self._now = loop.command(self.memory.address, order, a, b, c)
        if (unread := self._journal.counts)[0] or unread[1]:
            self._journal.drain()
        if order != loop.ADVANCE:
            # What an order sets off happens at once, so that it cannot matter who looks next.
            self._order(loop.ADVANCE, int(self._now))

    # What processes wait for

    def wait_for(self, u: int, kind: int) -> simpy.Event:
        return self._journal.wait_for(self._ue(u), kind)

    def download(self, u: int, size_bytes: float) -> simpy.Event:
        """A UE's own downloads are served one after another."""
        if not 0 < size_bytes <= MOST_DOWNLOAD_BYTES:
            raise InputError(f"A download must have 1 to {MOST_DOWNLOAD_BYTES:,} bytes, not {size_bytes}.")
        return self._journal.download(self._ue(u), 8 * math.ceil(size_bytes))

    # Looking and steering

    def cell_indices(self, cells: Any) -> Array:
        """A checked copy of cells' numbers, fit for a kernel."""
        return checked_indices(cells, len(self.layout.plans), "cell")

    def _ue(self, u: int) -> int:
        return int(checked_indices([u], len(self.static.ues), "UE")[0])

    def _apply_settings(self) -> None:
        self.memory.put(self._hearing.tables_for(self.memory["cell"]))
        self._order(loop.APPLY_SETTINGS)

    @cached_property
    def ues(self) -> Directory[Ue]:
        return Directory("UE", self.static.ue_names, lambda u: Ue(self, u))

    @cached_property
    def cells(self) -> Directory[Cell]:
        return Directory("cell", self.layout.cell_names, lambda c: Cell(self, c))

    @cached_property
    def enbs(self) -> Directory[Enb]:
        return Directory("eNB", self.layout.site_names, lambda site: Enb(self, site))

    @cached_property
    def neighbours(self) -> "nx.Graph":
        """Cells that meet on the map, or share a sector."""
        from celltwin.twin.coverage import neighbour_graph

        return neighbour_graph(self.resolved)

    def settings_vector(self, cells: Array, settings: Iterable[str]) -> SettingsVector:
        names = self.resolved.find_settings(settings, "setting")
        return SettingsVector(
            self.resolved, self.memory["cell"], self._apply_settings, self.cell_indices(cells), names
        )

    def set(
        self,
        cells: str | Cell | Iterable[str | Cell],
        settings: Mapping[str, float] | None = None,
        **more: float,
    ) -> None:
        """Changes settings now: `twin.set("S1-1-B4", on=False)`."""
        given = {**(settings or {}), **more}
        flat = {
            name: value
            for key, value in given.items()
            for name in self.resolved.find_settings([key], "setting")
        }
        for name in (name for name, value in given.items() if not isinstance(value, Real | np.bool_)):
            raise InputError(f"set: give {name} one number for all these cells, not {given[name]!r}.")
        named = [cells] if isinstance(cells, str | Cell) else cells
        chosen = self.layout.select(one.name if isinstance(one, Cell) else one for one in named)
        self.resolved.check_settable(chosen, flat, "set")
        self._set(chosen, flat)

    def _set(self, cells: Array, settings: Mapping[str, float]) -> None:
        self.settings_vector(cells, settings).write(
            np.repeat(np.array(list(settings.values()), float), len(cells))
        )

    def hand_over(self, u: int, c: int) -> bool:
        """Orders a handover, unless the UE is not connected, is there already, or cannot use the cell."""
        u, c = self._ue(u), int(self.cell_indices([c])[0])
        ue = self.memory["ue"][u]
        heard = self.heard_cells(np.array([u]))["cell"]
        # An EN-DC UE hears NR cells, but they cannot hold its connection.
        can_hold = self.memory["group"]["bands"][ue["group"]] >> self.layout.carrier[c] & 1
        if ue["phase"] != state.CONNECTED or ue["cell"] == c or c not in heard or not can_hold:
            return False
        self._order(loop.HAND_OVER, u, c)
        return True

    def secondary_cells(self) -> dict[int, list[int]]:
        """By UE, for those that have any."""
        links, cells = self.memory["link"][len(self.static.ues) :], dict[int, list[int]]()
        for u, c in links[["ue", "cell"]][links["cell"] >= 0].tolist():
            cells.setdefault(u, []).append(c)
        return cells

    def connected_ues(self, cells: Array) -> Array:
        ue = self.memory["ue"]
        return np.flatnonzero((ue["phase"] >= state.CONNECTED) & np.isin(ue["cell"], cells))

    def ue_readings(self, ues: Array | None = None) -> Array:
        """Each UE's bits so far, its place and its signal, as a record array."""
        count = len(self.static.ues)
        ues = np.arange(count) if ues is None else checked_indices(ues, count, "UE")
        values = np.zeros(len(ues), readings.UE_READING)
        readings.ue_readings(self.memory.address, ues, self.memory["ue"][ues], values)
        return values

    def heard_cells(self, ues: Array) -> Array:
        """Records [ue, carrier, k] of `cell` (-1 for none), `rsrp_dbm` and `rsrq_db`."""
        ues = checked_indices(ues, len(self.static.ues), "UE")
        heard = np.zeros((len(ues), len(self.layout.bands), state.HEARD), readings.HEARD_CELL)
        readings.heard_cells(self.memory.address, ues, heard)
        return heard

    # State

    @property
    def fidelity(self) -> str:
        return "tti" if self.memory["run"]["fidelity"][0] == state.TTI else "flow"

    def reset(self, seed: int | None = None, booked: Iterable[Appointment] | None = None) -> None:
        """Back to time zero, with another seed if given. The calendar fares as in `restore`."""
        seed = self.seed if seed is None else seed
        if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
            raise InputError(f"A seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
        self._take(Snapshot(self.resolved, seed, self.static.first_changes, self.static.tables), booked)
        self.memory["run"]["key"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0] >> np.uint64(
            1
        )
        self._order(loop.BEGIN)
        self._plan_change()
        self.advance(0)

    def snapshot(self) -> Snapshot:
        """The network's state. Users' SimPy processes are not part of it."""
        tables = {name: self.memory[name].view(np.uint8).copy() for name in live_tables(self.memory["run"])}
        typed = {name: table.view(state.STATE_TABLES[name]) for name, table in tables.items()}
        return Snapshot(self.resolved, self.seed, self._changes_made, typed)

    def restore(self, snapshot: Snapshot, booked: Iterable[Appointment] | None = None) -> None:
        """Returns to a snapshot of this scenario.

        Users' processes end. Appointments stay, unless `booked` takes their place.
        """
        if not isinstance(snapshot, Snapshot):
            raise InputError("restore takes what snapshot() gave. For a file, use Twin.load(path).")
        if snapshot.resolved is not self.resolved and not same_scenario(snapshot.resolved, self.resolved):
            raise InputError("That snapshot is of another scenario.")
        self._take(snapshot, booked)
        self._plan_change()

    def _take(self, snapshot: Snapshot, booked: Iterable[Appointment] | None) -> None:
        for name in live_tables(snapshot.tables["run"]):
            self.memory[name].view(np.uint8)[:] = snapshot.tables[name].view(np.uint8)
        self.seed: int = snapshot.seed
        self._changes_made: int = snapshot.changes_made
        self._restart_at(snapshot.now_ms, booked)
        self._journal.forget_waits()
        self.memory.put(self._hearing.tables_for(self.memory["cell"]))
        if self.static.focus:
            self.memory.put(self.static.focus.tables_after(self._changes_made))

    def _plan_change(self) -> None:
        if self._changes_made < len(self.resolved.changes):
            at_ms = self.resolved.changes[self._changes_made][0]
            self.timeout(at_ms - self._now).callbacks.append(self._make_change)

    def _make_change(self, event: simpy.Event) -> None:
        _, cells, settings = self.resolved.changes[self._changes_made]
        if settings:
            self._set(cells, settings)
        else:
            self.zoom()
        self._changes_made += 1
        if settings and self.static.focus:
            self.memory.put(self.static.focus.tables_after(self._changes_made))
            self._order(loop.REFOCUS)
        self._plan_change()

    def fork(self) -> "Twin":
        """A twin that goes on from here by itself."""
        other = Twin(self.scenario, seed=self.seed)
        other.restore(self.snapshot())
        return other

    def zoom(self) -> None:
        """Goes on at the `tti` fidelity."""
        if self.fidelity == "flow":
            self._order(loop.ZOOM)

    def save(self, path: str | Path) -> None:
        snapshot_file.save(self.snapshot(), dump_scenario(self.scenario, Path(path).parent), Path(path))

    @classmethod
    def load(cls, path: str | Path, overrides: Overrides = None) -> "Twin":
        """Resumes what `save` wrote. As --set does, `overrides` may say where its input files are now."""
        scenario, snapshot = snapshot_file.load(Path(path), overrides=overrides)
        twin = cls(scenario, seed=snapshot.seed)
        twin.restore(snapshot)
        return twin
