"""The messages of the bridge, as JSON. docs/protocol.md specifies them."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

VERSION = 1
MOST_MESSAGE_BYTES = 16 * 2**20
MOST_SNAPSHOTS, MOST_SNAPSHOT_BYTES = 256, 2 * 10**9
OBSERVER = "observer"
SLEEP = "sleep"
"""A setting, and a role that has it in every cell unless the scenario has a role of that name."""
SEEDS = 2**63

Whole = Annotated[int, Meta(ge=0)]
Name = Annotated[str, Meta(max_length=200)]


class _Request(Struct, tag=str.lower, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _Reply(Struct, tag=str.lower):
    pass


class Hello(_Request):
    """Claims a role. What is left out is as the scenario has it."""

    version: int
    role: Name | None = None
    name: Name = "controller"
    cells: list[Name] | None = None
    counters: list[Name] | None = None
    settings: list[Name] | None = None
    period_ms: Annotated[int, Meta(ge=1, le=2**40)] | None = None
    ue_reports: bool = False
    neighbours: bool = False
    token: Name | None = None


class Action(_Request):
    """Answers the observation of that step. A value is for all cells, each in turn, or those named."""

    step: int
    settings: dict[str, float | list[float | None] | dict[str, float]] = {}
    handovers: dict[str, str] = {}


class Reset(_Request):
    """Starts an episode, by default with the next seed."""

    seed: Whole | None = None


class Snapshot(_Request):
    """Asks the twin to keep its present state."""


class Restore(_Request):
    """Returns to a kept state."""

    snapshot: int


class Forget(_Request):
    """Frees a kept state."""

    snapshot: int


class Bye(_Request):
    """Leaves."""


class CellInfo(Struct):
    name: str
    sector: str
    site: str
    carrier: str
    frequency_mhz: float
    bandwidth_mhz: float
    neighbours: list[str] | None
    technology: str = "lte"
    tdd: str | None = None


class CounterInfo(Struct):
    name: str
    unit: str
    meaning: str


class SettingInfo(Struct):
    name: str
    unit: str
    low: float
    high: float
    step: float
    whole: bool


class Welcome(_Reply):
    """What the controller may observe and set."""

    version: int
    role: str
    start: str
    duration_ms: int
    period_ms: int
    delay_ms: int
    cells: list[CellInfo]
    counters: list[CounterInfo]
    settings: list[SettingInfo]
    ues: list[str]
    episodes: int | None = None


class UeReport(Struct):
    """A connected UE, and the cells that it hears."""

    ue: str
    cell: str
    waiting: bool
    delivered_mb: float
    rsrp_dbm: dict[str, float]
    rsrq_db: dict[str, float]
    secondary_cells: list[str] = []


class Observation(_Reply):
    """The counters of the period that has ended and the settings in force, a value for each cell."""

    seed: int
    step: int
    time_ms: int
    last: bool
    counters: dict[str, list[float]]
    settings: dict[str, list[float]]
    ues: list[UeReport]
    handovers: dict[str, str]


class Kept(_Reply):
    """Answers `snapshot` and `forget`."""

    snapshot: int


class Waiting(_Reply):
    """The twin's check that a quiet controller is still there. It needs no answer."""


Code = Literal["malformed", "version", "refused", "step"]


class Error(_Reply):
    """The request was refused, and changed nothing."""

    code: Code
    message: str


class End(_Reply):
    """The twin is closing."""

    complete: bool
    reason: str


Request = Hello | Action | Reset | Snapshot | Restore | Forget | Bye
Reply = Welcome | Observation | Kept | Waiting | Error | End

encode = msgspec.json.Encoder().encode
decode_reply = msgspec.json.Decoder(Reply).decode
_decode_request = msgspec.json.Decoder(Request).decode


def decode_request(body: bytes) -> Request | Error:
    if len(body) > MOST_MESSAGE_BYTES:
        return Error("malformed", f"The message is over the limit of {MOST_MESSAGE_BYTES:,} bytes.")
    try:
        request = _decode_request(body)
    except msgspec.ValidationError as error:
        return Error("malformed", f"The message does not follow version {VERSION} of the protocol: {error}.")
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        hint = " JSON has no NaN or Infinity." if b"NaN" in body or b"Infinity" in body else ""
        return Error("malformed", f"The message is not valid JSON: {error}.{hint}")
    if isinstance(request, Hello) and request.version != VERSION:
        return Error("version", f"This twin speaks version {VERSION} of the protocol, not {request.version}.")
    return request


def json_schema() -> dict[str, Any]:
    """A schema that every message meets."""
    title = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"celltwin protocol {VERSION}",
    }
    return title | msgspec.json.schema(Request | Reply)
