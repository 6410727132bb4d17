"""Radio units, and each power model as the same few watts by cell: the kernels' table `power`."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from celltwin.common.arrays import Array, Floats
from celltwin.common.errors import InputError
from celltwin.twin.air import SYMBOLS, Air, Band
from celltwin.twin.scenario import Energy

if TYPE_CHECKING:
    from celltwin.twin.resolved import ResolvedScenario

IDLE_OF_FULL, SLEEP_OF_IDLE = 0.51, 0.63
"""The medians of one-cell stations in the data of the ITU AI/ML in 5G Challenge 2023."""
_SAME_BAND = 1.035
"""Carriers within this ratio of frequencies share amplifiers."""
_WAKE_UP_MS = 3000

# Piovesan et al. (2022), for a unit of 64 chains that draws 930 W at full load.
_EFFICIENCY, _TRANSCEIVER, _AMPLIFIER = 0.4, 0.00147, 0.00381
_CHAIN_W = 930 * (_TRANSCEIVER + _AMPLIFIER)
# The line through that unit, taken as 200 W on 100 MHz of DDDSU, and EARTH's radio head: 280 W at 10 MHz.
_BASE_W, _W_PER_MHZ = 162.0, 0.83
_CHAINS_IN_A_COLUMN = 8
_SSB_SHARE = 8 * 4 / (40 * SYMBOLS)  # Eight beams of four symbols, every 20 ms at 30 kHz.

# TR 38.864, 5.1. By category and TDD: micro sleep and downlink, where deep sleep is 1.
_RELATIVE = {(1, True): (55, 280), (1, False): (50, 200), (2, True): (5.5, 32), (2, False): (5, 26)}
_TRANSITION = {1: (50, 1000), 2: (10_000, 17_000)}
"""Into deep sleep and back: the time in ms, and the energy in relative power times ms."""
_STATIC_SHARE, _FURTHER_CARRIER = 0.4, 0.7


class RadioUnit(NamedTuple):
    """Cells that share amplifiers, and what they draw together under the `measured` model."""

    cells: list[int]
    radiated_w: Floats
    """By each at full load, over time, at the power for which the watts hold."""
    full_w: float
    idle_w: float
    sleep_w: float


def wake_up_ms(energy: Energy) -> int:
    if energy.wake_up_ms is not None:
        return energy.wake_up_ms
    return _TRANSITION[energy.category][0] if energy.model == "38864" else _WAKE_UP_MS


def radio_units(resolved: "ResolvedScenario") -> Iterator[RadioUnit]:
    layout, groups = resolved.layout, dict[int, Hashable]()
    given = np.full((len(layout.plans), 4), np.nan)
    for name, unit in resolved.scenario.energy.units.items():
        chosen = layout.select(unit.cells or name, f"energy.units.{name}")
        if unit.shared is not None:
            groups |= {c: name if unit.shared else c for c in chosen.tolist()}
        own = np.array([unit.full_w, unit.idle_w, unit.sleep_w, unit.at_dbm], float)
        given[chosen] = np.where(np.isnan(own), given[chosen], own)
    # Hardware does not shrink with a setting, so only the user's own watts go by the scenario's power.
    rated_dbm = np.array([plan.settings.get("tx_power_dbm", plan.band.usual_dbm) for plan in layout.plans])
    rated_dbm = np.where(np.isnan(given[:, :2]).all(axis=1), rated_dbm, resolved.values["tx_power_dbm"])
    rated_w = 10 ** (np.where(np.isnan(given[:, 3]), rated_dbm, given[:, 3]) / 10 - 3)
    radiated_w = rated_w * np.array([band.air.downlink_share for band in layout.grids])[layout.grid]

    members, by_band = defaultdict[Hashable, list[int]](list), _lowest_of_band(layout.bands)
    for c, (sector, carrier) in enumerate(zip(layout.sector.tolist(), layout.carrier.tolist(), strict=True)):
        members[sector, layout.plans[c].turn_deg, groups.get(c, (by_band[carrier],))].append(c)
    for cells in members.values():
        full_w, idle_w, sleep_w = np.fmax.reduce(given[cells, :3]).tolist()
        if np.isnan(full_w):
            bands = [layout.plans[c].band for c in cells]
            full_w = _usual_full_w(bands, radiated_w[cells]) if np.isnan(idle_w) else idle_w / IDLE_OF_FULL
        idle_w = IDLE_OF_FULL * full_w if np.isnan(idle_w) else idle_w
        sleep_w = SLEEP_OF_IDLE * idle_w if np.isnan(sleep_w) else sleep_w
        if not sleep_w <= idle_w <= full_w:
            raise InputError(
                f"energy.units: the unit of {layout.cell_names[cells[0]]} would draw {sleep_w:.0f} W asleep, "
                f"{idle_w:.0f} W idle and {full_w:.0f} W at full load. Give all three, in rising order."
            )
        yield RadioUnit(cells, radiated_w[cells], full_w, idle_w, sleep_w)


def _lowest_of_band(bands: list[Band]) -> list[int]:
    """For each carrier, the lowest one whose amplifiers could send it too."""
    lowest, first = [0] * len(bands), dict[Hashable, int]()
    for number, band in sorted(enumerate(bands), key=lambda one: one[1].frequency_mhz):
        kind = band.air.tdd, band.air.beam_gain_db > 0
        if kind not in first or band.frequency_mhz > _SAME_BAND * bands[first[kind]].frequency_mhz:
            first[kind] = number
        lowest[number] = first[kind]
    return lowest


def _usual_full_w(bands: list[Band], radiated_w: Floats) -> float:
    chains = max(_chains(band.air) for band in bands)
    mhz = sum(band.bandwidth_mhz for band in bands)
    return _BASE_W + _W_PER_MHZ * mhz + _CHAIN_W * chains + float(radiated_w.sum()) / _EFFICIENCY


def _chains(air: Air) -> int:
    """Massive MIMO's gain is that of its columns."""
    columns = round(10 ** (air.beam_gain_db / 10)) if air.beam_gain_db else 0
    return max(air.transmitters, _CHAINS_IN_A_COLUMN * columns)


def _signal_share(air: Air) -> float:
    """Of the downlink symbols: those that an idle cell sends. LTE's are those of TS 36.211, 6.10.1.2."""
    return _SSB_SHARE if air.nr else (6 if air.transmitters > 2 else 4) / SYMBOLS


def fill_power(power: Array, resolved: "ResolvedScenario", idle_share: Array) -> None:
    """`idle_share` is that of its power which each cell radiates with no load."""
    energy, layout = resolved.scenario.energy, resolved.layout
    power["sibling"], power["idle_share"] = np.arange(len(power)), idle_share
    power["signal_share"] = np.array([_signal_share(band.air) for band in layout.bands])[layout.carrier]
    if energy.model == "earth":
        transceivers = np.array([band.air.transmitters for band in layout.bands])[layout.carrier]
        power["awake_w"] = power["waking_w"] = transceivers * energy.idle_w
        power["sleep_w"], power["slope"] = transceivers * energy.sleep_w, energy.slope
        return
    for unit in radio_units(resolved):
        if energy.model == "measured":
            _fill_measured(power, unit, energy.symbol_saving)
        else:
            _fill_38864(power, unit, energy.category, [layout.plans[c].band.air for c in unit.cells])


def _fill_measured(power: Array, unit: RadioUnit, symbol_saving: bool) -> None:
    cells, radiated_w = unit.cells, unit.radiated_w.sum()
    idle_share = float(power["idle_share"][cells] @ unit.radiated_w / radiated_w)
    load_w, awake_w = unit.full_w - unit.idle_w, unit.idle_w - unit.sleep_w
    # What idle cells radiate is part of `idle_w`, as far as that has room for it.
    signals_w = min(load_w * idle_share / max(1 - idle_share, 1e-9), awake_w)
    amplifiers_w = symbol_saving * (awake_w - signals_w) * _AMPLIFIER / (_AMPLIFIER + _TRANSCEIVER)
    power["sibling"][cells], power["slope"][cells] = np.roll(cells, -1), (load_w + signals_w) / radiated_w
    power["idle_share"][cells] *= signals_w / ((load_w + signals_w) * idle_share or 1)
    power["amplifier_w"][cells], power["sleep_w"][cells] = amplifiers_w, unit.sleep_w / len(cells)
    power["waking_w"][cells] = (unit.idle_w - signals_w) / len(cells)
    power["awake_w"][cells] = (unit.idle_w - signals_w - amplifiers_w) / len(cells)


def _fill_38864(power: Array, unit: RadioUnit, category: int, airs: list[Air]) -> None:
    """The report gives no watts, so its full load is the unit's. Each carrier sleeps by itself."""
    cells, (transition_ms, transition) = unit.cells, _TRANSITION[category]
    micro, downlink = np.array([_RELATIVE[category, air.tdd] for air in airs]).T
    sending = (downlink - micro) * [air.downlink_share for air in airs]
    weight = np.where(np.arange(len(cells)), _FURTHER_CARRIER, 1)
    deep_w = weight * unit.full_w / (weight @ (micro + sending))
    power["sleep_w"][cells], power["awake_w"][cells] = deep_w, deep_w * micro
    power["waking_w"][cells] = deep_w * (1 + transition / transition_ms)
    power["amplifier_w"][cells] = deep_w * sending * _STATIC_SHARE
    power["slope"][cells] = deep_w * sending * (1 - _STATIC_SHARE) / unit.radiated_w
