"""A scenario with its names resolved into cells, carriers and settings. Wrong names stop here."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from celltwin.common.arrays import Indices
from celltwin.common.errors import InputError
from celltwin.twin import upgrades
from celltwin.twin.capability import capability_of
from celltwin.twin.effects import Idle, idle_keys, logs_ttis, notes_on
from celltwin.twin.inputs import SITES, input_files, stamp
from celltwin.twin.layout import find_name
from celltwin.twin.scenario import MOST_UES, Role, Scenario
from celltwin.twin.schedule import Calendar, Planned, Step, steps
from celltwin.twin.settings import PER_CARRIER, SETTINGS, CellSettings, LiveSettings, Setting
from celltwin.twin.spelling import Place
from celltwin.twin.units import format_span

_IOT_ROLE, _IOT_SETTING = "hvft", "iot_rate"
_SCOPES = {"settings": upgrades.OF_ALL, "carriers": upgrades.OF_CARRIER}


class ResolvedScenario:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.layout = scenario, upgrades.upgraded_layout(scenario)
        layout = self.layout
        self.settings: dict[str, Setting] = {
            flat: setting for name, setting in SETTINGS.items() for flat in self.flat_names(name)
        }
        """What may change during a run. A threshold per target carrier is `imlb_target_dbm.<carrier>`."""
        self.roles = scenario.roles or {"balancer": Role()}
        named = [name for name in scenario.focus if name.casefold() != "controlled"]
        in_focus = layout.select(named, "focus")
        follows_roles = len(named) < len(scenario.focus)
        first = layout.sector[in_focus].min() if in_focus.size else 0
        first_sector = np.flatnonzero(layout.sector == first)
        self.role_cells = {
            name: layout.select(role.cells, f"roles.{name}.cells") if role.cells else first_sector
            for name, role in self.roles.items()
        }
        governed = np.unique(np.concatenate(list(self.role_cells.values())))
        self.controlled: Indices = self.role_cells.get("balancer", governed)
        """The cells over which T_min and T_std are taken."""
        self.period_ms = self.roles.get("balancer", next(iter(self.roles.values()))).period_ms
        self.simulated = self._focus(np.r_[in_focus, governed] if follows_roles else in_focus)
        self.focused = not self.simulated.all()
        self.speedup = self._speedup()
        self._tilts = scenario.antenna.model not in ("2d", "isotropic")
        self.role_settings = {name: self._role_settings(name, role) for name, role in self.roles.items()}
        self.values = self._first_values()
        """Each setting's value in each cell, at the start."""
        self.calendar = Calendar(scenario)
        self.planned = list(self._planned())
        self.changes = self._changes()
        """When, in which cells and what, up to the run's end. One with no settings is the zoom."""
        self._check_groups()
        self.camping = upgrades.camping_shares(scenario, layout)
        self.capabilities = {name: capability_of(self, name, group) for name, group in scenario.ues.items()}
        self._check_fixed_mcs()

    @cached_property
    def idle(self) -> list[Idle]:
        """The keys that have no effect here."""
        return idle_keys(self)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        return tuple(notes_on(self))

    def values_in_turn(self) -> Iterator[dict[str, NDArray[np.float64]]]:
        """The settings before any change, and then after each. It is one copy, which each change alters."""
        values = {name: own.copy() for name, own in self.values.items()}
        yield values
        for _, cells, settings in self.changes:
            for name, value in settings.items():
                values[name][cells] = value
            yield values

    def flat_names(self, setting: str) -> list[str]:
        return (
            [f"{setting}.{name}" for name in self.layout.carrier_names]
            if setting == PER_CARRIER
            else [setting]
        )

    def find_settings(self, names: Iterable[str], key: str) -> list[str]:
        known = [*self.settings, PER_CARRIER]
        return [flat for name in names for flat in self.flat_names(find_name(name, known, key))]

    def find_carriers(self, names: Iterable[str], key: str) -> dict[str, int]:
        """Leaves out those of the scenario's carriers on which a site table has no cell."""
        present = self.layout.carrier_names
        found = {name: find_name(name, [*present, *self.scenario.carriers], key) for name in names}
        return {name: present.index(spelt) for name, spelt in found.items() if spelt in present}

    def flattened(self, settings: LiveSettings, key: str, names: Iterable[str] = ()) -> dict[str, float]:
        """The values that were given, or those of `names`."""
        flat: dict[str, float] = {}
        for name in names or sorted(settings.model_fields_set & set(CellSettings.model_fields)):
            if isinstance(value := getattr(settings, name), dict):
                for spelt, carrier in self.find_carriers(value, f"{key}.{name}").items():
                    flat[self.flat_names(name)[carrier]] = value[spelt]
            else:
                flat |= dict.fromkeys(self.flat_names(name), value)
        return flat

    def check_settable(self, cells: Indices, settings: Collection[str], key: str) -> None:
        if "tilt_deg" in settings and not self._tilts:
            raise InputError(
                f'{key}: tilt_deg has no effect, since antenna.model is "{self.scenario.antenna.model}".'
            )
        if not self.focused:
            return
        remedy = 'Widen focus, or set focus = "*".'
        if (outside := cells[~self.simulated[cells]]).size:
            raise InputError(f"{key}: {self.layout.cell_names[outside[0]]} is outside the focus. {remedy}")
        for name in settings:
            if self.settings[name].moves_users_across_sectors:
                raise InputError(
                    f"{key}: {name} would push users out of the focus, where their load is not "
                    'simulated. Set focus = "*".'
                )

    def _focus(self, cells: Indices) -> NDArray[np.bool_]:
        if not cells.size:
            raise InputError('focus: name a sector, "controlled" or "*".')
        return np.isin(self.layout.sector, self.layout.sector[cells])

    def _speedup(self) -> float:
        if (window_ms := self.scenario.training_window_ms) is None:
            return 1.0
        period_ms = min(role.period_ms for role in self.roles.values())
        if window_ms > period_ms:
            raise InputError(
                f"training_window: must not exceed the control period, {format_span(period_ms)}."
            )
        if self.scenario.duration_ms * window_ms < period_ms:
            raise InputError("training_window: the whole run would last under 1 ms. Give a longer one.")
        return period_ms / window_ms

    def _role_settings(self, name: str, role: Role) -> list[str]:
        settings = self.find_settings(role.settings, f"roles.{name}.settings") or [
            flat
            for flat, setting in self.settings.items()
            if (flat == _IOT_SETTING) == (name == _IOT_ROLE)
            and (self._tilts or flat != "tilt_deg")
            and not (self.focused and setting.moves_users_across_sectors)
        ]
        self.check_settable(self.role_cells[name], settings, f"roles.{name}")
        return settings

    def setting_tables(self) -> Iterator[tuple[Place, Indices, dict[str, float]]]:
        """Where settings are given, for which cells, and their values. Later ones override earlier ones."""
        scenario, layout = self.scenario, self.layout
        yield ("settings",), np.arange(len(layout.plans)), self.flattened(scenario.settings, "settings")
        for name, carrier in self.find_carriers(scenario.carriers, "carriers").items():
            values = self.flattened(scenario.carriers[name], f"carriers.{name}")
            yield ("carriers", name), np.flatnonzero(layout.carrier == carrier), values
        for c, plan in enumerate(layout.plans):
            if plan.settings:
                yield SITES, np.array([c]), plan.settings
        for pattern, settings in scenario.cells.items():
            yield ("cells", pattern), layout.select(pattern), self.flattened(settings, f"cells.{pattern}")

    def _first_values(self) -> dict[str, NDArray[np.float64]]:
        defaults = self.flattened(CellSettings(), "", CellSettings.model_fields)
        values = {name: np.full(len(self.layout.plans), value, float) for name, value in defaults.items()}
        values["tilt_deg"], plans = self.layout.usual_tilt_deg.copy(), self.layout.plans
        values["tx_power_dbm"] = np.array([(plan.widened_from or plan.band).usual_dbm for plan in plans])
        values["reselection_priority"] += [plan.band.air.nr for plan in plans]
        scopes = {name: np.full(len(plans), upgrades.OF_ALL) for name in upgrades.OF_THE_PLACE}
        for place, cells, given in self.setting_tables():
            for name, value in given.items():
                values[name][cells] = value
                if name in scopes:
                    scopes[name][cells] = _SCOPES.get(place[0], upgrades.OF_CELL)
        upgrades.fill_settings(self.scenario, self.layout, values, scopes)
        return values

    def _planned(self) -> Iterator[Planned]:
        for number, change in enumerate(self.scenario.changes):
            key = f"changes.{number}"
            cells, values = self.layout.select(change.cells, f"{key}.cells"), self.flattened(change, key)
            if not values:
                raise InputError(f"{key}: give a setting to change, such as on = false.")
            yield Planned(cells, values, self.calendar.spells(change))

    def _changes(self) -> list[Step]:
        end_ms, zoom_ms = self.scenario.duration_ms, self.scenario.zoom_at_ms
        changes = list(steps(self.planned, self.values, end_ms))
        if zoom_ms is not None and zoom_ms <= end_ms:
            changes.append((zoom_ms, self.controlled, {}))
        changes.sort(key=lambda change: change[0])
        return [(round(at_ms / self.speedup), cells, values) for at_ms, cells, values in changes]

    def _check_fixed_mcs(self) -> None:
        for band in self.layout.bands:
            if band.air.modulation == "256qam" and self.scenario.link.fixed_mcs == 28:
                raise InputError(f"link.fixed_mcs: {band.name} uses 256QAM, whose table runs from 0 to 27.")

    def _check_groups(self) -> None:
        ues = 0
        for name, group in self.scenario.ues.items():
            self.find_carriers([*group.bands, *group.camping], f"ues.{name}")
            sectors = self.layout.select_sectors(group.sectors, f"ues.{name}.sectors")
            ues += (group.per_sector or 0) * len(sectors) + (group.count or 0) + len(group.positions_m)
        if ues > MOST_UES:
            raise InputError(f"ues: {ues:,} UEs are over the limit of {MOST_UES:,}.")
        for number, area in enumerate(self.scenario.demand.areas):
            self.layout.select(area.sectors, f"demand.areas.{number}.sectors")
        for number, event in enumerate(self.scenario.demand.events):
            self.layout.select(event.sectors, f"demand.events.{number}.sectors")


class _Same:
    """Holds a scenario, and equals another whose network and users are the same."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        ignored = {"seed", "description", "controllers", "output", "warm_up_ms"}
        self._key = (
            scenario.model_dump_json(exclude=ignored),
            logs_ttis(scenario),
            *map(stamp, input_files(scenario)),
        )

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self._key == other._key


@lru_cache(8)
def _cached(same: _Same) -> ResolvedScenario:
    return ResolvedScenario(same.scenario)


def resolve_scenario(scenario: Scenario) -> ResolvedScenario:
    """Scenarios that differ only in seed, controllers or output share one."""
    return _cached(_Same(scenario))
