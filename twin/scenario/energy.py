"""The tables that say what the radios draw."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from celltwin.twin.scenario.fields import Names, spelt
from celltwin.twin.settings import Section
from celltwin.twin.units import Span

EARTH_KEYS = ("idle_w", "slope", "sleep_w")


class Unit(Section):
    """Which cells share a radio unit, and what each such unit draws. Later tables override earlier ones."""

    cells: Names = []
    """Names of cells, sectors, sites or carriers, with * and ?. By default, the table's own name."""
    shared: bool | None = None
    """Whether those of one sector share a unit. By default, those of one band do."""
    full_w: float | None = Field(None, gt=0, le=100_000)
    """With all its cells fully loaded. By default it follows their power, width and antennas."""
    idle_w: float | None = Field(None, gt=0, le=100_000)
    """Awake with no load, and without symbol-level saving. By default 0.51 of `full_w`."""
    sleep_w: float | None = Field(None, ge=0, le=100_000)
    """With all its cells asleep or off. By default 0.63 of `idle_w`."""
    at_dbm: float | None = Field(None, ge=0, le=60)
    """The `tx_power_dbm` at which these watts hold. By default, each cell's at the start."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        given = [name for name in ("sleep_w", "idle_w", "full_w") if getattr(self, name) is not None]
        for less, more in pairwise(given):
            if getattr(self, less) > getattr(self, more):
                raise ValueError(f"{less} must not exceed {more}")
        return self


class Energy(Section):
    """The power model."""

    model: Annotated[Literal["measured", "38864", "earth"], BeforeValidator(spelt)] = "measured"
    """By default `earth` in a file that could be of version 1."""
    wake_up_ms: Span | None = Field(None, alias="wake_up", le=600_000)
    """From `sleep = 0` until the cell sends. By default 3 s, or for `38864` its category's 50 ms or 10 s."""
    symbol_saving: bool = False
    """For `measured`: amplifiers are off in symbols that are empty on all their carriers."""
    category: Literal[1, 2] = 2
    """For `38864`: the report's view of the hardware. Category 1 sleeps far deeper."""
    units: dict[str, Unit] = {}
    """For `measured` and `38864`: radio units, and your own watts."""
    idle_w: float = Field(130.0, ge=0, le=100_000)
    """For `earth`, and per transceiver: one antenna on one carrier."""
    slope: float = Field(4.7, ge=0, le=1000)
    """For `earth`: watts drawn for each watt radiated."""
    sleep_w: float = Field(75.0, ge=0, le=100_000)
    """For `earth`: a transceiver that is asleep or off."""
