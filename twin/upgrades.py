"""What a scenario's `sectors` change: wider carriers, more carriers, split sectors, tilts and shares."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from celltwin.common.arrays import Floats, Indices
from celltwin.common.errors import InputError, nearest_choice
from celltwin.data.band_names import read_band_name
from celltwin.twin.air import Band, air_of
from celltwin.twin.layout import CellPlan, Layout, find_name, lay_out
from celltwin.twin.scenario import Scenario
from celltwin.twin.settings import SETTINGS, CellSettings

OF_ALL, OF_CARRIER, OF_CELL = range(3)
"""How widely a setting was given."""
_PEAK, _TILT, _POWER = "peak_rate_mbps", "tilt_deg", "tx_power_dbm"
OF_THE_PLACE = (_TILT, "quality_offset_db", "overhead", _PEAK)
_SECOND_HALF = "-split"
_TURN_IN_BEAMWIDTHS = 0.4  # Twin-beam antennas of 65 degrees point 27 to either side.
_LOWEST_NR_ONLY_MHZ, _HIGHEST_MHZ = 3000, 7000


def upgraded_layout(scenario: Scenario) -> Layout:
    """New cells come last, so that the others keep their numbers."""
    layout = lay_out(scenario)
    widths_mhz: dict[int, dict[str, tuple[str, float]]] = {}
    split = np.zeros(len(layout.sector_names), bool)
    for pattern, sector in scenario.sectors.items():
        key, chosen = f"sectors.{pattern}", layout.select_sectors([pattern], "sectors")
        if sector.split and scenario.antenna.model == "isotropic":
            raise InputError(f'{key}.split: an "isotropic" antenna has no beam to split.')
        if sector.split is not None:
            split[chosen] = sector.split
        for number in chosen.tolist() if sector.carriers else ():
            own = widths_mhz.setdefault(number, {})
            own |= {name.casefold(): (f"{key}.carriers.{name}", mhz) for name, mhz in sector.carriers.items()}
    if not widths_mhz and not split.any():
        return layout

    plans, added = list(layout.plans), list[CellPlan]()
    spelt = {name.casefold(): name for one in scenario.sectors.values() for name in one.carriers}
    for number, own in widths_mhz.items():
        cells = layout.cells_of_sector[number].tolist()
        for folded, (key, mhz) in own.items():
            present = [c for c in cells if plans[c].band.name.casefold() == folded]
            for c in present:
                band = band_called(plans[c].band.name, mhz, scenario, layout, key)
                plans[c] = replace(plans[c], band=band, widened_from=plans[c].band)
            if not present:
                band, first = band_called(spelt[folded], mhz, scenario, layout, key), layout.plans[cells[0]]
                name = f"{first.sector}-{band.name}"
                added.append(replace(first, name=name, band=band, settings={}, new=True))
    halved = {layout.sector_names[number] for number in np.flatnonzero(split)}
    turn_deg = _TURN_IN_BEAMWIDTHS * scenario.antenna.beamwidth_deg
    return Layout(list(_halves([*plans, *added], halved, turn_deg)), scenario.network, layout.notes)


def _halves(plans: list[CellPlan], sectors: set[str], turn_deg: float) -> Iterator[CellPlan]:
    yield from (replace(plan, turn_deg=-turn_deg) if plan.sector in sectors else plan for plan in plans)
    for plan in plans:
        if plan.sector in sectors:
            yield replace(plan, name=plan.name + _SECOND_HALF, turn_deg=turn_deg, half_of=plan.name)


def band_called(name: str, bandwidth_mhz: float, scenario: Scenario, layout: Layout, key: str) -> Band:
    """The network's carrier of that name, or the scenario's, or else the one that the name implies."""
    band = next((one for one in layout.bands if one.name.casefold() == name.casefold()), None)
    if band:
        name, frequency_mhz, air = band.name, band.frequency_mhz, band.air
    else:
        from celltwin.data.technology import technology_of_band  # It needs pandas, which is slow to load.

        name = next((one for one in scenario.carriers if one.casefold() == name.casefold()), name)
        named = read_band_name(name)
        frequency_mhz = (
            (name in scenario.carriers and scenario.carriers[name].frequency_mhz) or named.mhz or 0
        )
        if not 0 < frequency_mhz <= _HIGHEST_MHZ:
            raise InputError(
                f"{key}: the network has no carrier {name!r}. {nearest_choice(name, layout.carrier_names)} "
                "Name a new one after a band below 7 GHz, as L2600, B7, N3500 or n78."
            )
        technology = technology_of_band(name) or ("nr" if frequency_mhz >= _LOWEST_NR_ONLY_MHZ else "lte")
        tdd = named.duplex == "tdd" if named.duplex else None
        air = air_of(scenario, name, frequency_mhz, bandwidth_mhz, technology, None, tdd)
    if bandwidth_mhz not in (widths := air.prbs_by_bandwidth_mhz):
        choices = ", ".join(f"{mhz:g}" for mhz in widths)
        raise InputError(f"{key}: {name} cannot be {bandwidth_mhz:g} MHz wide. Choose from {choices}.")
    return Band(name, frequency_mhz, bandwidth_mhz, air)


def fill_settings(
    scenario: Scenario, layout: Layout, values: dict[str, Floats], scopes: dict[str, Indices]
) -> None:
    """A widened cell keeps its RSRP. A new one takes what was said of the widest beside it in particular."""
    plans = layout.plans
    for c, plan in enumerate(plans):
        if plan.widened_from:
            wider = plan.band.prbs / plan.widened_from.prbs
            values[_POWER][c] += 10 * math.log10(wider)
            values[_PEAK][c] *= wider if scopes[_PEAK][c] != OF_ALL else 1
    for c in (c for c, plan in enumerate(plans) if plan.new):
        old = [other for other in layout.cells_of_sector[layout.sector[c]] if not plans[other].new]
        like = max(old, key=lambda other: plans[other].band.capacity_mhz, default=c)
        larger = plans[c].band.capacity_mhz / plans[like].band.capacity_mhz
        for name, scope in scopes.items():
            if scope[like] == OF_CELL and scope[c] == OF_ALL:
                values[name][c] = values[name][like] * (larger if name == _PEAK else 1)
    values[_PEAK] = values[_PEAK].clip(max=CellSettings.model_fields[_PEAK].default)
    values[_TILT] += retilts_deg(scenario, layout)[layout.sector]
    for name in (_TILT, _POWER):
        values[name] = values[name].clip(SETTINGS[name].low, SETTINGS[name].high)


def retilts_deg(scenario: Scenario, layout: Layout) -> Floats:
    """By sector."""
    by_sector = np.zeros(len(layout.sector_names))
    for pattern, sector in scenario.sectors.items():
        if sector.retilt_deg is not None:
            by_sector[layout.select_sectors([pattern], "sectors")] = sector.retilt_deg
    return by_sector


def camping_shares(scenario: Scenario, layout: Layout) -> Floats:
    """[sector, carrier]. A sector that gives none has zeros."""
    shares = np.zeros((len(layout.sector_names), len(layout.bands)))
    present = np.zeros(shares.shape, bool)
    present[layout.sector, layout.carrier] = True
    for pattern, sector in scenario.sectors.items():
        key, given = f"sectors.{pattern}.camping", np.zeros(len(layout.bands))
        for name, share in sector.camping.items():
            given[layout.carrier_names.index(find_name(name, layout.carrier_names, key))] = share
        for number in layout.select_sectors([pattern], "sectors") if sector.camping else ():
            if not (total := given @ present[number]):
                raise InputError(
                    f"{key}: give a share above zero to a carrier of {layout.sector_names[number]}."
                )
            shares[number] = given * present[number] / total
    return shares
