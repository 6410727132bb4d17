"""A whole scenario, and the tables that describe a run: its roles, changes and files."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from celltwin.common.errors import nearest_choice
from celltwin.twin.scenario.energy import Energy
from celltwin.twin.scenario.fields import Names, Seed, SomeNames, listed, span
from celltwin.twin.scenario.network import Antenna, Carrier, Link, Network, Propagation, Rrc, Sector
from celltwin.twin.scenario.users import Demand, Timed, UeGroup
from celltwin.twin.settings import CellSettings, LiveSettings, Section
from celltwin.twin.units import DateTime, PositiveSpan, Span

FORMAT_VERSION = 2
MOST_CELLS, MOST_CARRIERS = 20_000, 16
_DEFAULT_CARRIERS: Any = {"L2000": {"frequency_mhz": 2000, "bandwidth_mhz": 10}}
DEFAULT_START = datetime(2024, 3, 4)
CALIBRATED = "Calibrated to "
"""How a calibration's description begins."""


def _no_code(name: str) -> str:
    if ".py:" in name:
        raise ValueError(f"a scenario cannot run code. Start it with --controller {name}")
    return name


def _of_cells(names: list[str]) -> list[str]:
    if wrong := [name for name in names if name not in CellSettings.model_fields]:
        hint = nearest_choice(wrong[0], CellSettings.model_fields)
        raise ValueError(f"{wrong[0]!r} is not a cell setting. {hint.rstrip('.?')}")
    return names


class Role(Section):
    """A seat for one controller."""

    cells: Names = []
    """Names of cells, sectors, sites or carriers, with * and ?. By default, the first sector in focus."""
    period_ms: PositiveSpan = span("1h", "period")
    settings: Names = []
    """What it may set. By default, `iot_rate` for the role `hvft` and all the rest for any other."""
    delay_ms: Span = span("0s", "delay")
    """From an observation until the action that answers it takes effect."""
    on_loss: Literal["stop", "hold", "fallback"] = "stop"
    """If the controller dies: end the run, keep its last action, or return to the scenario's settings."""
    required: bool = True
    """`celltwin serve` waits until this role has a controller."""


class Change(LiveSettings, Timed):
    """Settings that change on a schedule, such as `on = false` for an outage or for the night."""

    cells: SomeNames
    """Names of cells, sectors, sites or carriers, with * and ?."""
    with_trace: bool = False
    """It belongs to the trace's record, and comes again whenever the trace replays that date and time."""

    @model_validator(mode="after")
    def _recorded(self) -> Self:
        if self.with_trace and not (isinstance(self.at, datetime) and self.duration_ms):
            raise ValueError("with_trace needs a date and time in at, and a duration")
        return self


class Output(Section):
    """What a run writes."""

    interval_ms: PositiveSpan | None = Field(None, alias="interval")
    """The period of `cells.parquet`. By default 15 minutes, or less for a run shorter than six hours."""
    skip_ms: Span = span("0s", "skip")
    """Write no rows for this much at the start."""
    throughput: Literal["whole", "without_last_tti"] = "whole"
    """Vendors' counters leave out the TTI that empties a UE's buffer."""
    downloads: bool = False
    events: bool = False
    ttis: tuple[Span, Span] | None = None
    """Log every grant between these two times from the start."""


class Fit(Section):
    """What a calibration leaves in doubt. A single run takes the best fit, which is the scenario as it is."""

    twins: str | None = None
    """A file of other twins that fit as well. `compare`, `sweep` and `tune` draw from them."""
    unexplained: Names = []
    """Cells whose counters the twin does not explain. A verdict that rests on one says so."""
    assumed: Annotated[Names, AfterValidator(_of_cells)] = []
    """Cell settings whose present values were assumed. A verdict that rests on one says so."""
    guessed_mhz: dict[str, Annotated[float, Field(gt=0, le=100)]] = {}
    """The site table's widths that are guesses, by carrier. A verdict that rests on one says so."""
    instead_mhz: dict[str, Annotated[float, Field(gt=0, le=100)]] = {}
    """Widths that take the place of those guesses. A plausible twin fills it in."""


class Input(Section):
    """What a run read in one file. It is not repeated or zoomed if that file has changed."""

    sha256: str
    """Of the file's content."""
    was_at: str | None = None
    """Where to look if the run has been moved and the file has not."""


class Scenario(Section):
    """A network, its users and a stretch of time."""

    version: Literal[1, 2] = 2
    """Of this file format. A file of version 1 keeps the defaults that it was written for."""
    description: str = ""
    caveats: Names = []
    """What the scenario rests on. Every run and comparison repeats these."""
    seed: Seed = 1
    """Draws the UEs' places, moves, sessions and fading."""
    start: DateTime | None = None
    """Local time. By default the trace's first time, or else midnight on Monday 2024-03-04."""
    duration_ms: PositiveSpan = span("1h", "duration")
    warm_up_ms: Span = span("0s", "warm_up")
    """The summary's KPIs leave out this much at the start."""
    fidelity: Literal["tti", "flow"] = "tti"
    zoom_at_ms: Span | None = Field(None, alias="zoom_at")
    """Go on at `tti` from this time in a `flow` run."""
    focus: Names = ["*"]
    """Simulate only these sectors, or `controlled` for those of the roles. The rest is background load."""
    training_window_ms: PositiveSpan | None = Field(None, alias="training_window")
    """For training only: simulate this long in place of each control period."""
    controllers: Annotated[list[Annotated[str, AfterValidator(_no_code)]], BeforeValidator(listed)] = []
    """Started by `celltwin run` unless `--controller` names others."""
    needs_setup: bool = False
    """The run had SimPy processes of your own, which a file cannot hold. It is repeated only with `setup`."""
    unused: Names = Field([], exclude=True)
    """Keys to keep although they have no effect, as in `["changes.0"]`. They give notes and not errors."""
    network: Network = Network()
    carriers: dict[str, Carrier] = Field(_DEFAULT_CARRIERS, min_length=1, max_length=MOST_CARRIERS)
    settings: CellSettings = CellSettings()
    """For every cell. A carrier's values override these, and those in `cells` override both."""
    cells: dict[str, CellSettings] = {}
    """Settings by the name of a cell, sector, site or carrier, with * and ?."""
    sectors: dict[str, Sector] = {}
    """Upgrades by the name of a sector or site, with * and ?."""
    antenna: Antenna = Antenna()
    propagation: Propagation = Propagation()
    link: Link = Link()
    rrc: Rrc = Rrc()
    energy: Energy = Energy()
    ues: dict[str, UeGroup] = {}
    demand: Demand = Demand()
    roles: dict[str, Role] = {}
    changes: list[Change] = []
    output: Output = Output()
    fit: Fit = Fit()
    inputs: dict[str, Input] = Field({}, exclude=True)
    """A run's `scenario.toml` lists here the files that it names."""

    @property
    def is_calibrated(self) -> bool:
        return self.description.startswith(CALIBRATED)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.warm_up_ms >= self.duration_ms:
            raise ValueError("warm_up must be shorter than duration")
        if self.fidelity == "flow" and self.link.scheduler == "best_cqi":
            raise ValueError(
                'link.scheduler = "best_cqi" shares a cell unequally, so it needs fidelity = "tti"'
            )
        if self.output.skip_ms >= self.duration_ms:
            raise ValueError("output.skip must be shorter than duration")
        if self.output.ttis and self.output.ttis[0] >= self.output.ttis[1]:
            raise ValueError("output.ttis must begin before it ends")
        return self
