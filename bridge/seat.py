"""One controller's place at a twin: what it sees, and its actions once checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from celltwin.bridge import protocol
from celltwin.bridge.link import NetworkView, Observation, Rows, check_array
from celltwin.bridge.protocol import OBSERVER, SLEEP, Hello
from celltwin.common.arrays import Array
from celltwin.common.errors import InputError, nearest_choice
from celltwin.twin.counters import COUNTERS, Meter
from celltwin.twin.engine import Twin
from celltwin.twin.scenario import Role
from celltwin.twin.settings import PER_CARRIER


@dataclass(slots=True)
class Order:
    """A checked action. `asked` marks the values [setting * cell] that it names; None means all."""

    seat: "Seat"
    step: int
    asked_ms: int
    values: Array
    asked: Array | None
    handovers: list[tuple[int, int]]


class Seat:
    def __init__(self, twin: Twin, role: str, hello: Hello) -> None:
        resolved, self._twin = twin.resolved, twin
        self.name, self.role, self.observer = hello.name, role, role == OBSERVER
        built_in = Role() if self.observer else Role.model_validate({"period": "5min", "settings": [SLEEP]})
        self.rules = built_in if self.observer else resolved.roles.get(role, built_in)
        self.period_ms = hello.period_ms or (resolved.period_ms if self.observer else self.rules.period_ms)
        if self.observer and self.period_ms < resolved.period_ms:
            raise InputError(
                f"An observer's period_ms must be {resolved.period_ms} or more, or it would slow the run."
            )
        if twin.simulated_ms(self.period_ms) < 1:
            raise InputError("period_ms is under one TTI of the training window.")
        everywhere = self.observer or role not in resolved.roles
        self.cells = np.flatnonzero(resolved.simulated) if everywhere else resolved.role_cells[role]
        self.whole_role = len(self.cells)
        """How many cells its role has."""
        if hello.cells is not None:
            asked = twin.layout.select(hello.cells)
            self.cells = np.intersect1d(self.cells, asked)
            note = (
                f"{self.name} named {len(asked)} cells, and has the {len(self.cells)} in roles.{role}.cells."
            )
            twin.notes += [note] * (0 < len(self.cells) < len(asked) and note not in twin.notes)
            if not self.cells.size:
                raise InputError(f"The role {role} has none of the cells {', '.join(hello.cells)}.")
        allowed = list(resolved.settings) if self.observer else resolved.role_settings.get(role, [SLEEP])
        settings = [name for name in allowed if self.rules.settings or not resolved.settings[name].on_request]
        if hello.settings is not None:
            settings = list(dict.fromkeys(resolved.find_settings(hello.settings, "settings")))
        resolved.check_settable(self.cells, [] if self.observer else settings, self.name)
        if barred := [name for name in settings if name not in allowed]:
            raise InputError(f"The role {role} may not set {barred[0]}. Add it to roles.{role}.settings.")
        self.settings_vector = twin.settings_vector(self.cells, settings)
        usual = [name for name, counter in COUNTERS.items() if not counter.on_request]
        named = ["*"] if hello.counters is None else hello.counters
        counters = dict.fromkeys(one for name in named for one in (usual if name == "*" else [name]))
        self.meter = Meter(twin, self.cells, list(counters))
        self.network = NetworkView(self._welcome(hello))
        self._ue_reports, self._shape = hello.ue_reports, (len(settings), len(self.cells))
        self._column = {name: column for column, name in enumerate(self.network.cell_names)}
        self.rank = (role, int(self.cells[0]), settings)
        """Simultaneous actions take effect in this order, whichever arrives first."""
        self.lost = False
        self.restart()

    def _welcome(self, hello: Hello) -> protocol.Welcome:
        twin, cells = self._twin, []
        for plan in (twin.layout.plans[c] for c in self.cells):
            neighbours = sorted(twin.neighbours[plan.name]) if hello.neighbours else None
            band = plan.band.name, plan.band.frequency_mhz, plan.band.bandwidth_mhz
            air = plan.band.air.technology, plan.band.air.pattern if plan.band.air.tdd else None
            cells.append(protocol.CellInfo(plan.name, plan.sector, plan.site, *band, neighbours, *air))
        settings = ((name, twin.resolved.settings[name]) for name in self.settings_vector.settings)
        return protocol.Welcome(
            protocol.VERSION,
            self.role,
            twin.start.isoformat(),
            twin.scenario.duration_ms,
            self.period_ms,
            self.rules.delay_ms,
            cells,
            [
                protocol.CounterInfo(name, COUNTERS[name].unit, COUNTERS[name].meaning)
                for name in self.meter.counters
            ],
            [protocol.SettingInfo(name, s.unit, s.low, s.high, s.step, s.whole) for name, s in settings],
            twin.static.ue_names if hello.ue_reports else [],
        )

    def restart(self) -> None:
        """Counts from now, and is next due at the start of a period."""
        twin = self._twin
        self.step = -(-twin.clock_ms // self.period_ms)
        self.meter.mark, self.begun = self.meter.totals(), dict[str, str]()

    def period_end_ms(self) -> int:
        """When the next observation is to be made."""
        return min(self._twin.simulated_ms(self.step * self.period_ms), self._twin.duration_ms)

    def observe(self) -> Observation:
        """Reads the period that has ended, and moves on to the next."""
        twin, network = self._twin, self.network
        self.latest = Observation(
            network,
            twin.seed,
            self.step,
            min(self.step * self.period_ms, twin.scenario.duration_ms),
            twin.now >= twin.duration_ms,
            Rows(network.counters, self.meter.read(0.0)),
            Rows(network.settings, self.settings_vector.read().reshape(self._shape)),
            self._reports() if self._ue_reports else [],
            self.begun,
        )
        self.step, self.begun = self.step + 1, {}
        return self.latest

    def _reports(self) -> list[protocol.UeReport]:
        twin, names = self._twin, self._twin.layout.cell_names
        ues = twin.connected_ues(self.cells)
        heard, state = twin.heard_cells(ues), twin.memory["ue"]
        heard = heard.reshape(len(ues), heard.shape[1] * heard.shape[2])
        columns = [
            ues,
            state["cell"][ues],
            state["backlog_bits"][ues] > 0,
            twin.ue_readings(ues)["delivered_bits"],
        ]
        columns += [heard["cell"], heard["rsrp_dbm"].round(2), heard["rsrq_db"].round(2)]
        reports, secondary = [], twin.secondary_cells()
        for u, serving, waiting, bits, cells, *levels in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            rsrp, rsrq = (
                {names[c]: value for c, value in zip(cells, level, strict=True) if c >= 0} for level in levels
            )
            own = twin.static.ue_names[u], names[serving], waiting, bits / 8e6, rsrp, rsrq
            reports.append(protocol.UeReport(*own, [names[c] for c in secondary.get(u, ())]))
        return reports

    def order(self, settings: Mapping[str, Any] | Array | None, handovers: Mapping[str, str] | None) -> Order:
        """Checks an action whose values are an array, or in JSON's types."""
        asked: Array | None = None
        if isinstance(settings, np.ndarray):
            check_array(settings, self._shape)
            values = settings.astype(float).ravel()
        else:
            values = self._filled(settings or {}).ravel()
            asked = values == values
        self.settings_vector.check(
            values if asked is None else np.where(asked, values, self.settings_vector.low)
        )
        moves = [self._handover(ue, cell) for ue, cell in handovers.items()] if handovers else []
        return Order(self, self.step - 1, int(self._twin.now), values, asked, moves)

    def _filled(self, settings: Mapping[str, Any]) -> Array:
        values = np.empty(self._shape)
        values.fill(np.nan)
        for name, given in settings.items():
            if isinstance(given, list) and len(given) != len(self.cells):
                raise InputError(
                    f"{name} needs a value for each of {len(self.cells)} cells, not {len(given)}."
                )
            for flat in self._twin.resolved.flat_names(name) if name == PER_CARRIER else (name,):
                row = self.network.setting_row(flat)
                if not isinstance(given, dict):
                    values[row] = given
                    continue
                for cell, value in given.items():
                    if cell not in self._column:
                        raise InputError(
                            f"{name}: {cell!r} is not yours to set. {nearest_choice(cell, self._column)}"
                        )
                    values[row, self._column[cell]] = value
        return values

    def _handover(self, ue: str, cell: str) -> tuple[int, int]:
        twin = self._twin
        u, c = twin.ues[ue].index, twin.cells[cell].index
        twin.resolved.check_settable(np.array([c]), [], "handovers")
        return u, c

    def carry_out(self, order: Order) -> None:
        values = (
            order.values
            if order.asked is None
            else np.where(order.asked, order.values, self.settings_vector.read())
        )
        if self.role == SLEEP and SLEEP in self.network.settings:
            # It adds to the scenario's own shutdowns, and cannot end one.
            row, values = self.network.settings[SLEEP], values.reshape(self._shape).copy()
            values[row] = np.maximum(values[row], self.own_settings()[row])
        self.settings_vector.write(values.ravel())
        twin = self._twin
        for u, c in order.handovers:
            if twin.memory["ue"]["cell"][u] in self.cells and twin.hand_over(u, c):
                self.begun[twin.static.ue_names[u]] = twin.layout.cell_names[c]

    def own_settings(self) -> Array:
        """What the scenario would have set by now, as [setting, cell]."""
        resolved, names = self._twin.resolved, self.settings_vector.settings
        values = np.array([resolved.values[name][self.cells] for name in names]).reshape(self._shape)
        at_ms, index, value = self._scheduled
        done = at_ms <= self._twin.now
        values.put(index[done].astype(int), value[done])
        return values

    @cached_property
    def _scheduled(self) -> Array:
        """The time, the place in [setting * cell] and the value of each scheduled change, in turn."""
        rows, column = self.network.settings, {c: n for n, c in enumerate(self.cells.tolist())}
        changes = [
            (at_ms, rows[name] * len(column) + column[c], settings[name])
            for at_ms, cells, settings in self._twin.resolved.changes
            for name in settings.keys() & rows.keys()
            for c in cells.tolist()
            if c in column
        ]
        return np.array(changes, float).reshape(-1, 3).T
