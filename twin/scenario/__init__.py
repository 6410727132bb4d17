"""The schema of a scenario file. Each attribute's docstring is its entry in the manual."""

from celltwin.twin.scenario.energy import EARTH_KEYS, Energy, Unit
from celltwin.twin.scenario.network import (
    BAND_KEYS,
    Antenna,
    Carrier,
    Link,
    Network,
    Propagation,
    Rrc,
    Site,
)
from celltwin.twin.scenario.run import (
    DEFAULT_START,
    FORMAT_VERSION,
    MOST_CARRIERS,
    MOST_CELLS,
    Change,
    Fit,
    Input,
    Output,
    Role,
    Scenario,
)
from celltwin.twin.scenario.users import MOST_UES, Area, Demand, Hotspot, SpecialEvent, Timed, UeGroup

__all__ = [
    "BAND_KEYS",
    "DEFAULT_START",
    "EARTH_KEYS",
    "FORMAT_VERSION",
    "MOST_CARRIERS",
    "MOST_CELLS",
    "MOST_UES",
    "Antenna",
    "Area",
    "Carrier",
    "Change",
    "Demand",
    "Energy",
    "Fit",
    "Hotspot",
    "Input",
    "Link",
    "Network",
    "Output",
    "Propagation",
    "Role",
    "Rrc",
    "Scenario",
    "Site",
    "SpecialEvent",
    "Timed",
    "UeGroup",
    "Unit",
]
