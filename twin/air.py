"""What a carrier is: its technology, frame and antennas, as given or else as usual."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from celltwin.common.errors import InputError
from celltwin.data.bands import LTE_PRBS_BY_BANDWIDTH_MHZ, NR_PRBS_BY_SPACING_KHZ, is_tdd
from celltwin.twin.scenario import Carrier, Scenario

SYMBOLS = 14
# TS 36.211, table 4.2-2. Special subframe 7 has ten downlink symbols.
_LTE_TDD = ("DSUUUDSUUU", "DSUUDDSUUD", "DSUDDDSUDD", "DSUUUDDDDD", "DSUUDDDDDD", "DSUDDDDDDD", "DSUUUDSUUD")
_USUAL_LTE_TDD, _SPECIAL_SYMBOLS = 2, 10
_USUAL_NR_TDD = "DDDSU"
_SPECIAL_SYMBOLS_OF = {"DDDDDDDSUU": 6}
_LONGEST_PATTERN_MS = 20
_USUAL_DBM: float = Carrier.model_fields["tx_power_dbm"].default
_MASSIVE_MIMO_DB = 9.0  # Eight columns.
_DOUBLING_DB = 12.0  # By Shannon's formula, this much more doubles the rate at a usual SINR of 12 dB.


@dataclass(frozen=True)
class Air:
    """What all the cells of a carrier have in common."""

    technology: str = "lte"
    spacing_khz: int = 15
    pattern: str = "D"
    """A letter for each slot: downlink, special or uplink."""
    special_symbols: int = _SPECIAL_SYMBOLS
    antennas: str = "2x2"
    modulation: str = "64qam"
    beam_gain_db: float = 0.0

    @property
    def nr(self) -> bool:
        return self.technology == "nr"

    @property
    def tdd(self) -> bool:
        return self.pattern != "D"

    @property
    def slots_per_ms(self) -> int:
        return self.spacing_khz // 15

    @property
    def downlink_slots_per_ms(self) -> float:
        """Special ones included."""
        return self.slots_per_ms * (1 - self.pattern.count("U") / len(self.pattern))

    @property
    def downlink_share(self) -> float:
        """Of all symbols."""
        slots = self.pattern.count("D") + self.pattern.count("S") * self.special_symbols / SYMBOLS
        return slots / len(self.pattern)

    @property
    def transmitters(self) -> int:
        return int(self.antennas[0])

    @property
    def layers(self) -> int:
        return min(self.transmitters, int(self.antennas[2]))

    @property
    def prbs_by_bandwidth_mhz(self) -> dict[float, int]:
        return NR_PRBS_BY_SPACING_KHZ[self.spacing_khz] if self.nr else LTE_PRBS_BY_BANDWIDTH_MHZ


@dataclass(frozen=True)
class Band:
    """A carrier, at the width that some of its cells have."""

    name: str
    frequency_mhz: float
    bandwidth_mhz: float
    air: Air = Air()

    def __post_init__(self) -> None:
        if self.bandwidth_mhz in (widths := self.air.prbs_by_bandwidth_mhz):
            return
        what = f"NR at {self.air.spacing_khz} kHz" if self.air.nr else "LTE"
        other = ""
        if self.air.nr and self.bandwidth_mhz in NR_PRBS_BY_SPACING_KHZ[30]:
            other = ", or give subcarrier_spacing_khz = 30"
        elif not self.air.nr and self.bandwidth_mhz in NR_PRBS_BY_SPACING_KHZ[30]:
            other = ', or give technology = "nr"'
        raise InputError(
            f"carriers.{self.name}.bandwidth_mhz: {what} has no {self.bandwidth_mhz:g} MHz carrier. "
            f"Choose from {', '.join(f'{mhz:g}' for mhz in widths)}{other}."
        )

    @property
    def prbs(self) -> int:
        return self.air.prbs_by_bandwidth_mhz[self.bandwidth_mhz]

    @property
    def usual_dbm(self) -> float:
        """Transmit power. Beyond 20 MHz it grows with the width."""
        return _USUAL_DBM + round(10 * math.log10(max(self.bandwidth_mhz / 20, 1)), 1)

    @property
    def capacity_mhz(self) -> float:
        """The width of an FDD carrier without a beam that carries about as much."""
        return self.bandwidth_mhz * self.air.downlink_share * (1 + self.air.beam_gain_db / _DOUBLING_DB)


def widest_by_carrier(bands: Iterable[Band]) -> dict[str, Band]:
    return {band.name: band for band in sorted(bands, key=lambda band: band.prbs)}


def air_of(
    scenario: Scenario,
    name: str,
    frequency_mhz: float,
    widest_mhz: float,
    technology: str = "lte",
    spacing_khz: int | None = None,
    tdd: bool | None = None,
) -> Air:
    """The last three are what a site table says. The scenario's carrier of that `name` wins over them."""
    carrier, link, key = scenario.carriers.get(name, Carrier()), scenario.link, f"carriers.{name}"
    technology = carrier.technology or technology
    nr, given = technology == "nr", carrier.tdd
    if given is None:
        given = nr and is_tdd(frequency_mhz, technology) if tdd is None else tdd
    spacing_khz = carrier.subcarrier_spacing_khz or (spacing_khz if nr else 15)
    if spacing_khz is None:
        spacing_khz = 30 if given is not False or widest_mhz not in NR_PRBS_BY_SPACING_KHZ[15] else 15
    if not nr and spacing_khz != 15:
        raise InputError(f'{key}.subcarrier_spacing_khz: LTE has only 15. For 30, give technology = "nr".')
    pattern = "D"
    if given is not False:
        pattern = _nr_pattern(given, spacing_khz, key) if nr else _lte_pattern(given, key)
    wide_array = nr and pattern != "D"
    return Air(
        technology,
        spacing_khz,
        pattern,
        (nr and carrier.special_slot_symbols) or _SPECIAL_SYMBOLS_OF.get(pattern, _SPECIAL_SYMBOLS),
        carrier.antennas or link.antennas or ("4x4" if wide_array else "2x2"),
        carrier.modulation or link.modulation or ("256qam" if nr else "64qam"),
        _MASSIVE_MIMO_DB * wide_array if carrier.beam_gain_db is None else carrier.beam_gain_db,
    )


def _lte_pattern(given: bool | int | str, key: str) -> str:
    number = _USUAL_LTE_TDD if given is True else given
    if str(number) in map(str, range(len(_LTE_TDD))):
        return _LTE_TDD[int(number)]
    pattern = str(given).upper()
    # A pattern may be written from any of its subframes, and once where the frame has it twice.
    if len(pattern) in (5, 10) and any((2 * pattern)[:10] in 2 * one for one in _LTE_TDD):
        return pattern
    choices = ", ".join(f'{number} or "{one}"' for number, one in enumerate(_LTE_TDD))
    raise InputError(
        f"{key}.tdd: LTE has no configuration {given!r}. Choose from {choices}, or false for FDD."
    )


def _nr_pattern(given: bool | int | str, spacing_khz: int, key: str) -> str:
    pattern, slots = (
        _USUAL_NR_TDD if given is True else str(given).upper(),
        spacing_khz // 15 * _LONGEST_PATTERN_MS,
    )
    if not pattern or set(pattern) - set("DSU"):
        fault = "is not made of D, S and U"
    elif "D" not in pattern:
        fault = "has no downlink slot"
    elif set(pattern) == {"D"}:
        fault = "leaves no time for the uplink"
    elif slots % len(pattern):  # TS 38.213, 11.1
        lengths = ", ".join(str(n) for n in range(2, slots + 1) if slots % n == 0)
        fault = f"has {len(pattern)} slots, and only {lengths} repeat in {_LONGEST_PATTERN_MS} ms"
    else:
        return pattern
    raise InputError(
        f'{key}.tdd: {given!r} {fault}. Give a pattern of D, S and U slots, such as "DDDSU", "DDDDDDDSUU" or '
        '"DDDSUDDSUU", or false for FDD.'
    )
