"""Why UEs have no service: the change to the network that would give it to most of them."""

from typing import TYPE_CHECKING

import numpy as np

from celltwin.twin.counters import Meter
from celltwin.twin.coverage import coverage_at
from celltwin.twin.kernels.state import ON_MS
from celltwin.twin.radio_map import radiated_mw

if TYPE_CHECKING:
    from celltwin.twin.engine import Twin

_MOST_UES = 300
_OVERSHOT_DEG = 6.0


def likely_cause(twin: "Twin") -> str:
    """A sentence with the remedy, judged from where the UEs that lacked service are now."""
    layout, scenario, values = twin.layout, twin.scenario, twin.blueprint.values
    readings = twin.ue_readings()
    lost_ms = readings["uncovered_ms"]
    share = (np.arange(_MOST_UES) + 0.5) / _MOST_UES
    ues = np.searchsorted(lost_ms.cumsum(), share * lost_ms.sum())
    place_m = readings["x_m"][ues] + 1j * readings["y_m"][ues]
    found = coverage_at(twin.blueprint, place_m[:, None], radiated_mw(layout, values | {"on": np.ones(1)}))
    bands = twin.memory["group"]["bands"][twin.memory["ue"]["group"][ues], None]
    supported = bands >> np.arange(len(layout.bands)) & 1 == 1
    heard = found.rsrp_dbm[:, 0] > scenario.rrc.min_rsrp_dbm
    if (heard & supported).any(axis=1).mean() > 0.5:
        if (Meter(twin, np.arange(len(layout.plans))).totals()[:, ON_MS] < twin.now).any():
            return "The likely cause is the cells that were switched off."
        if (twin.memory["cell"]["tx_power_dbm"][:-1] < values["tx_power_dbm"]).any():
            return "The likely cause is the cells whose power was lowered."
        return (
            "The likely cause is holes in coverage that they move through. Check their routes and the sites."
        )
    if heard.any(axis=1).mean() > 0.5:
        return "The likely cause is that their `bands` have no cell where they are."
    nearest = abs(place_m[:, None] - layout.site_m[layout.site]).argmin(axis=1)
    distance_m = abs(place_m - layout.site_m[layout.site[nearest]])
    far_m, tilt_deg = np.median(distance_m), np.median(values["tilt_deg"][nearest])
    where = f"They are typically {far_m / 1000:.2g} km from the nearest site"
    if np.median(distance_m / layout.spacing_m[layout.site[nearest]]) > 1:
        return f"{where}, beyond its sectors. Check the sites' coordinates, and the UEs' places and routes."
    seen_deg = np.degrees(np.arctan2(layout.height_m[nearest], distance_m))
    if scenario.antenna.model in ("3d", "column") and tilt_deg - np.median(seen_deg) > _OVERSHOT_DEG:
        return f"{where}, and its tilt of {tilt_deg:g} degrees aims short of them. Lower settings.tilt_deg."
    return (
        f"{where}, where the signal is under rrc.min_rsrp_dbm. Check the sites' spacing and power, "
        "and propagation.penetration_db."
    )
