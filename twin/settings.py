"""What can be set on a cell: by a scenario, and for most of it by a controller too."""

from dataclasses import dataclass, replace
from typing import Any, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

RSRP_LOW_DBM, RSRP_HIGH_DBM = -140.0, -44.0  # The reporting range (TS 36.133, 9.1.4).
PER_CARRIER = "imlb_target_dbm"
MOST_AGGREGATED = 5


def is_switch(annotation: Any) -> bool:
    return annotation is bool or any(map(is_switch, get_args(annotation)))


class Section(BaseModel):
    """A table of a scenario file. Unknown keys are errors, since most are misspellings."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        validate_default=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _switches_only(cls, given: Any) -> Any:
        """`false` removes a key that is no switch. Pydantic would take it for 0, and `true` for 1."""
        if not isinstance(given, dict) or not any(isinstance(value, bool) for value in given.values()):
            return given
        others = {
            one.alias or name for name, one in cls.model_fields.items() if not is_switch(one.annotation)
        }
        if wrong := [key for key in given if key in others and given[key] is True]:
            raise ValueError(f"{wrong[0]} is not a switch, so give it a value in place of true")
        return {key: value for key, value in given.items() if value is not False or key not in others}


@dataclass(frozen=True)
class Setting:
    """A value, one to a cell, that may change during a run."""

    unit: str
    low: float
    high: float
    step: float
    """The finest step that 3GPP signals, or 0 where it does not. The twin takes values in between."""
    whole: bool = False
    moves_users_across_sectors: bool = False
    on_request: bool = False
    """A controller gets it only if its role or its hello names it."""

    @property
    def range_text(self) -> str:
        return f"{self.low:g} to {self.high:g} ({self.unit})"


_RSRP = Setting("dBm", RSRP_LOW_DBM, RSRP_HIGH_DBM, 1.0)
_SHARE = Setting("share", 0.0, 1.0, 0.0)
SETTINGS = {
    "a2_threshold_dbm": _RSRP,
    "a4_threshold_dbm": _RSRP,
    "a5_threshold1_dbm": _RSRP,
    "a5_threshold2_dbm": _RSRP,
    "imlb_load": _SHARE,
    PER_CARRIER: _RSRP,
    "reselection_priority": Setting("rank", 0, 7, 1, whole=True),
    "a3_offset_db": Setting("dB", -15, 15, 0.5, moves_users_across_sectors=True),
    "hysteresis_db": Setting("dB", 0, 15, 0.5, moves_users_across_sectors=True),
    "time_to_trigger_ms": Setting("ms", 0, 5120, 1, whole=True, moves_users_across_sectors=True),
    "cell_offset_db": Setting("dB", -24, 24, 1, moves_users_across_sectors=True),
    "tx_power_dbm": Setting("dBm", 0, 60, 1, moves_users_across_sectors=True),
    "on": Setting("0 or 1", 0, 1, 1, whole=True, moves_users_across_sectors=True),
    "iot_rate": _SHARE,
    "secondary_threshold_dbm": replace(_RSRP, on_request=True),
    "a6_offset_db": Setting("dB", -15, 15, 0.5, on_request=True),
    "max_carriers": Setting("count", 1, MOST_AGGREGATED, 1, whole=True, on_request=True),
    "activation_kb": Setting("kB", 0, 100_000, 0, on_request=True),
    "tilt_deg": Setting("degrees", -30, 90, 0.1, moves_users_across_sectors=True, on_request=True),
    "sleep": Setting("0 or 1", 0, 1, 1, whole=True, moves_users_across_sectors=True, on_request=True),
}


class LiveSettings(Section):
    """The settings that a controller, a SimPy process or a scheduled change may alter."""

    a2_threshold_dbm: float = -116.0
    """Below this serving RSRP a connected UE measures other carriers (event A2); above it, it stops (A1)."""
    a4_threshold_dbm: float = RSRP_HIGH_DBM
    """While measuring, hand over to another carrier's cell above this (event A4). -44 switches it off."""
    a5_threshold1_dbm: float = -118.0
    """While measuring, hand over to another carrier if the serving RSRP is below this (event A5)..."""
    a5_threshold2_dbm: float = -114.0
    """...and the target's RSRP is above this."""
    imlb_load: float = 0.5
    """Idle-mode balancing acts on UEs that are released while the cell's recent PRB use is above this."""
    imlb_target_dbm: float | dict[str, float] = RSRP_HIGH_DBM
    """RSRP above which such a UE is sent to another carrier: one value, or one per target carrier."""
    reselection_priority: int = 4
    """Idle UEs prefer the carrier whose strongest cell has the highest priority. NR's default is 5."""
    a3_offset_db: float = 2.0
    """Hand over to a cell of the same carrier that is this much stronger (event A3)."""
    hysteresis_db: float = 1.0
    """Added to the condition of each event."""
    time_to_trigger_ms: int = 320
    """How long an event's condition must hold."""
    cell_offset_db: float = 0.0
    """Cell individual offset, in handover and reselection. A positive value attracts UEs."""
    tx_power_dbm: float = 46.0
    """Transmit power over the whole carrier. Beyond 20 MHz the default grows with the width, to 53 at 100."""
    on: bool = True
    """An outage: a cell that is off sends nothing, and its connected UEs suffer a link failure."""
    iot_rate: float = 0.0
    """The share of the time for which the cell's IoT devices are given data to fetch."""
    tilt_deg: float = 15.0
    """Downtilt of the antenna. With a site table, the default follows the mast and the spacing of sites."""
    secondary_threshold_dbm: float = -112.0
    """Above this RSRP a UE may add this as a secondary cell (event A4, or B1 from LTE). -44 forbids it."""
    a6_offset_db: float = 2.0
    """This cell's UEs swap a secondary cell for one of its carrier that is this much stronger (event A6)."""
    max_carriers: int = MOST_AGGREGATED
    """The most carriers that this cell's UEs may aggregate, its own included. 1 switches aggregation off."""
    activation_kb: float = 9.0
    """This cell's UEs activate their secondary cells when more than this is waiting."""
    sleep: bool = False
    """The cell hands its UEs over and sleeps, unless one of them has no other cell to go to."""

    @model_serializer(mode="wrap")
    def _given_only(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        # These tables are laid over one another, so a default written out would hide the value beneath it.
        unset = type(self).model_fields.keys() - self.model_fields_set
        return {key: value for key, value in dump(self).items() if key not in unset}

    @field_validator(*SETTINGS)
    @classmethod
    def _in_range(cls, value: float | dict[str, float], field: ValidationInfo) -> float | dict[str, float]:
        setting = SETTINGS[str(field.field_name)]
        for number in value.values() if isinstance(value, dict) else [value]:
            if not setting.low <= number <= setting.high:
                raise ValueError(f"{number:g} is outside {setting.range_text}")
        return value


class CellSettings(LiveSettings):
    """All that a scenario can say about a cell."""

    quality_offset_db: float = Field(0.0, ge=-40, le=40)
    """Added to the SINR of the cell's data, to match a measured cell."""
    overhead: float = Field(0.0, ge=0, le=0.95)
    """The share of resource blocks that signalling takes. It counts as PRB use."""
    peak_rate_mbps: float = Field(10_000.0, ge=0.05, le=10_000)
    """The most that one UE can get from the cell. No cell reaches the default."""
    throughput_factor: float = Field(1.0, ge=0.05, le=20)
    """Multiplies the user throughput that the cell reports, to match a real counter."""
