"""The tables that describe a network: its masts, carriers, radio and timers."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from celltwin.twin.scenario.fields import Antennas, Metres, Modulation, Name, Names, Seed, Weight, span, spelt
from celltwin.twin.settings import CellSettings, Section
from celltwin.twin.units import PositiveSpan, Span

BAND_KEYS = ("frequency_mhz", "bandwidth_mhz")


class Site(Section):
    """A mast placed by hand."""

    name: Name
    x_m: Metres
    y_m: Metres
    height_m: float | None = Field(None, ge=0, le=1000)
    """By default, `network.height_m`."""
    azimuths_deg: list[Annotated[float, Field(ge=-720, le=720)]] = Field(
        [60.0, 180.0, 300.0], min_length=1, max_length=12
    )
    """A sector for each, clockwise from north (the y axis)."""
    carriers: Names = []
    """By default, all."""


class Network(Section):
    """Where the masts stand."""

    sites: Annotated[int, Field(strict=True, ge=1)] | str | Annotated[list[Site], Field(min_length=1)] = 7
    """A hexagonal grid of 1, 7, 19, 37, ... sites, the path of a site table, or a list of sites."""
    area: tuple[float, float, float, float] | None = None
    """Keep only this part of a site table: west, south, east, north, in the table's own coordinates."""
    columns: dict[str, str] = {}
    """Which column of a site table holds what, as in `{ azimuth_deg = "ANT_DIR" }`."""
    retuned: Names = []
    """Keys of `carriers` that win over the site table, as `"B3.bandwidth_mhz"`. It is filled in for you."""
    tdd_bands: bool = True
    """Simulate a site table's TDD bands as such. In a file of version 1 they are FDD by default."""
    site_distance_m: float = Field(500.0, ge=20, le=50_000)
    """Between neighbouring sites of the grid. Elsewhere, it sizes the sectors of a site that stands alone."""
    planned_walls_db: float | None = Field(None, ge=0, le=60)
    """With a site table: the walls at 500 m and 2 GHz. Wider spacings then count as open country, down to
    -30 dB. By default 20, and never below 0."""
    wrap_around: bool = True
    """Repeat a grid of 7 or more sites in every direction, so that it has no edge."""
    height_m: float = Field(32.0, ge=0, le=1000)
    terrain_seed: Seed = 1
    """Draws the shadowing. It belongs to the network, so runs with other seeds meet the same streets."""
    map_resolution_m: float | None = Field(None, ge=1, le=1000)
    """The side of a pixel of the radio map. By default 10 m, or more for large sectors or networks."""


class Carrier(CellSettings):
    """A band on which every sector has a cell. It also takes any cell setting."""

    frequency_mhz: float | None = Field(None, ge=400, le=7000)
    """Required, unless a site table has this carrier."""
    bandwidth_mhz: float | None = Field(None, gt=0)
    """Required likewise. LTE has 1.4, 3, 5, 10, 15 and 20. NR has 5 to 50 at 15 kHz, and to 100 at 30."""
    technology: Literal["lte", "nr"] | None = None
    """By default what a site table says, or else `lte`."""
    subcarrier_spacing_khz: Literal[15, 30] | None = None
    """By default 30 for NR with TDD or above 50 MHz, and otherwise 15."""
    tdd: Annotated[str | bool | None, BeforeValidator(spelt)] = None
    """A pattern such as `"DDDSU"`, an LTE configuration from 0 to 6, `true` for the usual one (`"DDDSU"`, or
    2), or `false` for FDD. By default `true` for NR in a TDD band, and for a site table's TDD bands."""
    special_slot_symbols: int | None = Field(None, ge=5, le=13)
    """The downlink symbols of NR's S slot. By default 10, or 6 in `"DDDDDDDSUU"`."""
    antennas: Antennas | None = None
    """By default, `link.antennas`."""
    modulation: Modulation | None = None
    """By default, `link.modulation`."""
    beam_gain_db: float | None = Field(None, ge=0, le=30)
    """What massive MIMO adds to data, towards the served UE alone. By default 9 for NR with TDD, else 0."""
    new: bool | None = None
    """It takes its share of every group's UEs, by capacity. By default, if it was added over the groups."""


class Sector(Section):
    """What is built or rebalanced in some sectors. Each key is one of the fixes of `celltwin plan`."""

    carriers: dict[str, Annotated[float, Field(gt=0)]] = {}
    """Bandwidths in MHz, as in `{ L800 = 10, N3500 = 100 }`. A carrier that the sector lacks is added."""
    retilt_deg: float | None = Field(None, ge=-30, le=30)
    """Added to the downtilt of each of its cells."""
    split: bool | None = None
    """Each cell becomes two, with beams of half the width. The second is named `CELL-split`."""
    camping: dict[str, Weight] = {}
    """Each carrier's share of the sector's idle UEs that have a choice, by their demand, in any group."""


class Antenna(Section):
    """The pattern of every cell's antenna."""

    model: Literal["3d", "2d", "column", "isotropic"] = "3d"
    """`3d` and `2d` are TR 36.814's. `column` is TR 36.873's, of `3d` elements with electrical tilt."""
    gain_dbi: float = Field(14.0, ge=-20, le=40)
    """At boresight; for `column`, of one element."""
    beamwidth_deg: float = Field(70.0, ge=1, le=360)
    vertical_beamwidth_deg: float = Field(10.0, ge=1, le=180)
    max_attenuation_db: float = Field(25.0, ge=0, le=60)
    max_vertical_attenuation_db: float = Field(20.0, ge=0, le=60)
    elements: int = Field(10, ge=1, le=64)
    """Of a `column`."""
    spacing_wavelengths: float = Field(0.5, ge=0.1, le=2)
    """Between the elements of a `column`."""


class Propagation(Section):
    """The loss between a mast and a place."""

    model: Literal["macro", "uma", "38901_uma", "38901_umi", "38901_rma", "free_space"] = "macro"
    """`macro` is TR 36.814's. `uma` (TR 36.873) and TR 38.901's three have their own shadowing and walls."""
    penetration_db: float | None = Field(None, ge=0, le=200)
    """One wall for all bands. By default 20, what a site table's spacing allows, or TR 38.901's by band."""
    shadowing_db: float = Field(8.0, ge=0, le=20)
    shadowing_distance_m: float = Field(50.0, ge=1, le=5000)
    """Over this distance the correlation of shadowing falls to 1/e."""
    site_correlation: float = Field(0.5, ge=0, le=1)
    """Of shadowing between sites. The cells of one site share theirs."""
    indoor_share: float = Field(0.8, ge=0, le=1)
    """For `uma` and TR 38.901: the share of places that are inside buildings."""
    upper_floors: bool = True
    """For `uma`, `38901_uma` and `38901_umi`: an indoor place is on any floor of 4 to 8, not at 1.5 m."""
    high_loss_share: float = Field(0.5, ge=0, le=1)
    """For `38901_uma` and `38901_umi`: the share of buildings that have coated glass."""
    car_share: float = Field(0.0, ge=0, le=1)
    """For TR 38.901: the share of outdoor places where a UE is in a car, which costs about 9 dB."""

    @property
    def is_38901(self) -> bool:
        return self.model.startswith("38901")

    @property
    def has_buildings(self) -> bool:
        """Whether each place is indoors or outdoors, and in or out of each mast's sight."""
        return self.model == "uma" or self.is_38901


class Link(Section):
    """Scheduling and link adaptation."""

    scheduler: Literal["proportional_fair", "round_robin", "best_cqi"] = "proportional_fair"
    fairness_window_ms: PositiveSpan = span("100ms", "fairness_window")
    """Over which proportional fair averages a UE's rate."""
    round_robin_ues: int = Field(25, ge=1, le=25)
    """The most UEs among which round robin splits a TTI."""
    iot_priority: Literal["equal", "leftover"] = "equal"
    """With `leftover`, IoT devices get only the resource blocks that no other UE wants."""
    antennas: Antennas | None = None
    """Transmit x receive. The lesser is the most layers. By default `2x2`, or `4x4` for NR with TDD."""
    modulation: Modulation | None = None
    """The highest. By default `64qam` for LTE, and `256qam` for NR."""
    fading: Literal["selective", "flat", "none"] = "selective"
    """Rayleigh fading that varies over the band, is the same all over it, or is absent."""
    noise_figure_db: float = Field(9.0, ge=0, le=30)
    control_symbols: int | None = Field(None, ge=1, le=3)
    """By default 2 for LTE, and 1 for NR."""
    idle_interference: float | None = Field(None, ge=0, le=1)
    """The share of its power that a cell radiates on unused resource blocks. By default 0.1; NR, 0.01."""
    cqi_period_ms: PositiveSpan = span("5ms", "cqi_period", le=160)
    cqi_delay_ms: Span = span("4ms", "cqi_delay", le=14)
    """From the TTI that a UE measures to the first that is scheduled on its report."""
    subband_cqi: bool = True
    """Report each resource-block group, rather than one value for the band."""
    cqi_model: Literal["bler", "shannon_gap"] = "bler"
    """CQI and MCS from 10 % block-error thresholds, or by ns-3's Shannon-gap rule."""
    block_errors: bool = True
    outer_loop: bool = True
    target_bler: float = Field(0.1, ge=0.001, le=0.5)
    """The share of first transmissions that the outer loop lets fail."""
    max_transmissions: int = Field(4, ge=1, le=8)
    fixed_mcs: int | None = Field(None, ge=0, le=28)
    """Use this MCS whatever the channel, for experiments on the scheduler alone."""
    usable_groups: int = Field(25, ge=1, le=25)
    """Leave the resource-block groups beyond this many unused."""


class Rrc(Section):
    """Timers and thresholds of connection, reselection and link failure, for the whole network."""

    setup_delay_ms: Span = span("80ms", "setup_delay")
    inactivity_timer_ms: PositiveSpan = span("10s", "inactivity_timer")
    filter_coefficient: int = Field(4, ge=0, le=19)
    """k of the layer-3 filter (TS 36.331, 5.5.3.2)."""
    handover_preparation_ms: Span = span("50ms", "handover_preparation")
    handover_interruption_ms: PositiveSpan = span("40ms", "handover_interruption")
    ping_pong_window_ms: Span = span("5s", "ping_pong_window")
    """A return after a shorter stay is a ping-pong. TR 36.839's 1 s would miss all those between bands."""
    q_out_db: float = Field(-8.0, ge=-100, le=30)
    """Below this SINR, taken with every neighbour fully loaded, T310 starts."""
    q_in_db: float = Field(-6.0, ge=-100, le=30)
    t310_ms: Span = span("1s", "t310")
    reestablishment_ms: PositiveSpan = span("300ms", "reestablishment")
    min_rsrp_dbm: float = Field(-128.0, ge=-200, le=-44)
    """No UE camps on a weaker cell (Qrxlevmin)."""
    reselection_hysteresis_db: float = Field(3.0, ge=0, le=24)
    reselection_time_ms: PositiveSpan = span("1s", "reselection_time")
    higher_priority_dbm: float = Field(-112.0, ge=-140, le=-44)
    """Reselect to a carrier of higher priority above this RSRP (ThreshX,High)."""
    serving_low_dbm: float = Field(-116.0, ge=-140, le=-44)
    """Reselect to a carrier of lower priority only below this serving RSRP (ThreshServing,Low)..."""
    lower_priority_dbm: float = Field(-116.0, ge=-140, le=-44)
    """...and above this target RSRP (ThreshX,Low)."""
    t320_ms: PositiveSpan = span("30min", "t320")
    """How long a priority that idle-mode balancing gave lasts."""
    activation_delay_ms: Span = span("24ms", "activation_delay")
    """For how long the backlog must exceed `activation_kb` before a secondary cell sends."""
    deactivation_timer_ms: Span = span("320ms", "deactivation_timer")
    """After this long without data, secondary cells need activating again."""
    release_margin_db: float = Field(3.0, ge=0, le=30)
    """A secondary cell is released this far below its `secondary_threshold_dbm` (event A2)."""
