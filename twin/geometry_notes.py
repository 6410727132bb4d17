"""What a reader should know of the tilts, walls and propagation that a scenario comes to."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from celltwin.common.arrays import Floats

if TYPE_CHECKING:
    from celltwin.twin.resolved import ResolvedScenario

_HIGHEST_MICRO_M = 20  # The roofs. UMi's masts stand below them.


def geometry_notes(resolved: "ResolvedScenario") -> Iterator[str]:
    """The tilts and walls that were chosen for a site table."""
    scenario, layout = resolved.scenario, resolved.layout
    if not isinstance(sites := scenario.network.sites, str):
        return

    def span(values: Floats) -> str:
        return " to ".join(dict.fromkeys(f"{round(one, 1):g}" for one in (values.min(), values.max())))

    chosen = np.ones(len(layout.plans), bool)
    for _, cells, values in resolved.setting_tables():
        chosen[cells] &= "tilt_deg" not in values
    if missing := sum("tilt_deg" not in plan.settings for plan in layout.plans):
        how = "is from the scenario"
        if chosen.any():
            how = f"{how}, or else " * int(chosen.sum() < missing) + "follows the spacing of the sites"
            how += f": {span(layout.usual_tilt_deg[chosen])} degrees. settings.tilt_deg sets it"
        yield f"{Path(sites).name} gives no tilt_deg for {missing:,} cells, so it {how}."
    if scenario.propagation.penetration_db is None and not scenario.propagation.has_buildings:
        yield (
            f"Walls follow the bands and the spacing of the sites: {span(layout.usual_walls_db)} dB. "
            "propagation.penetration_db sets them."
        )


def propagation_notes(resolved: "ResolvedScenario") -> Iterator[str]:
    """Where TR 38.901 is used for what it was not made for."""
    model, layout = resolved.scenario.propagation, resolved.layout
    if model.model == "38901_umi" and (mast_m := np.median(layout.height_m)) > _HIGHEST_MICRO_M:
        yield (
            f'"38901_umi" is for masts of 10 m, about 200 m apart, and these are {mast_m:g} m high. '
            'Lower them (network.height_m), or choose "38901_uma".'
        )
    has_flat_walls = model.is_38901 and model.penetration_db is not None and model.indoor_share > 0
    if has_flat_walls and len({band.frequency_mhz for band in layout.bands}) > 1:
        yield (
            f"propagation.penetration_db gives every band walls of {model.penetration_db:g} dB. "
            "Without it, they depend on the frequency."
        )
