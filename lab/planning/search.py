"""The fixes that hold the target. Month by month, all sectors try their next one in the same runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from celltwin.common.arrays import Floats
from celltwin.lab.planning.busy_hour import Upgrades
from celltwin.lab.planning.costs import REBALANCE, RETILT, SPLIT, Offer
from celltwin.lab.planning.growth import Growth
from celltwin.lab.planning.sizing import Built, capacity_gain, cheapest_next, usable_share
from celltwin.lab.planning.strain import PRB, Anchor, Look, Target
from celltwin.twin.camping import Camping
from celltwin.twin.population import Population
from celltwin.twin.upgrades import retilts_deg

_MOST_ROUNDS, _MOST_REBALANCINGS = 16, 3
_MARGIN, _LEAST_GAIN, _UNEVEN, _SPARE_BELOW = 0.03, 0.03, 1.05, 0.9
_OF_HOPED = 0.25
"""Hardware that gives less than this share of its capacity's worth is not what the sector lacks."""
_RETILT_DEG, _RETILT_REACH, _MOST_COVERAGE_LOST = 2.0, 1.15, 0.003
_TELLING_SHARE, _LEAST_MOVED, _A_WHILE_MONTHS = 0.15, 0.03, 4


@dataclass(frozen=True)
class Step:
    """One fix, which must be in place at the start of `month`."""

    month: int
    offer: Offer
    cost: float
    before: Built
    after: Built
    run_month: int
    """The month at whose demand it was tried."""


@dataclass(frozen=True)
class Reading:
    """A sector in some runs. The dicts are by carrier, and of the worse half where it is split."""

    worst: float
    pressure: dict[str, float]
    """About in proportion to a carrier's traffic."""
    volume_mb: dict[str, float]
    """Of the carriers among which UEs can be moved."""


class SectorSearch:
    """Tries one change at a time, and takes back any that the twin does not reward."""

    def __init__(self, built: Built, offers: Sequence[Offer], usable: dict[str, float], pace: float) -> None:
        self.first = self.built = built
        self.steps: list[Step] = []
        self.beyond_help: list[int] = []
        """The months in which nothing on offer made it hold."""
        self._offers, self._usable, self._pace = list(offers), usable, pace
        self._most_share = {one.band.name: one.phones for one in offers if one.band and one.phones < 1}
        self._retilts_deg = [_RETILT_DEG, -_RETILT_DEG]
        self._trying: tuple[list[Step], Built, Reading, Offer | None] | None = None
        """The state before, and the fix that is added to it. Without one, the last fix is left out."""
        self._held: tuple[int, float] | None = None
        """The month last run, and the strain that it ended with."""

    def begin(self, month: int, last_month: int, reading: Reading) -> None:
        self._month, self._still_to_grow = month, math.exp(max(self._pace, 0) * (last_month - month))
        self._in_a_while = min(math.exp(max(self._pace, 0) * _A_WHILE_MONTHS), self._still_to_grow)
        self._rebalancings, self._slope, self._may_spare = 0, math.inf, True
        if self._held:
            self._slope = max(math.log(reading.worst / self._held[1]) / (month - self._held[0]), 1e-6)

    def end(self, reading: Reading) -> None:
        self._held = self._month, reading.worst
        self.beyond_help += [self._month] * (reading.worst > 1)

    def judge(self, reading: Reading, *, lost_coverage: bool) -> Reading | None:
        """Keeps what was being tried, or takes it back and returns the reading from before it."""
        if not self._trying:
            return None
        (steps, built, before, offer), self._trying = self._trying, None
        if offer is None:
            self._may_spare = reading.worst <= 1
            if self._may_spare:
                return None
            self.steps, self.built = steps, built
            return before
        if offer.fix == RETILT:  # It is not worth a visit unless it spares the hardware.
            keep = reading.worst * self._still_to_grow <= 1 and not lost_coverage
        else:
            hoped = 1 - 1 / capacity_gain(built, self.built, self._usable)
            gained = 1 - reading.worst / before.worst
            keep = gained > (_LEAST_GAIN if reading.worst <= 1 else max(_LEAST_GAIN, _OF_HOPED * hoped))
        if keep:
            self._retilts_deg *= offer.fix != RETILT
            return None
        self.steps, self.built = steps, built
        if offer.fix == REBALANCE:
            self._rebalancings = _MOST_REBALANCINGS
        elif offer.fix != RETILT:
            self._offers.remove(offer)
        return before

    def try_next(self, reading: Reading) -> bool:
        """Returns whether there is anything to try."""
        if reading.worst <= 1:
            return self._try_without_last(reading)
        worst, level = max(reading.pressure.values()), self._level(reading)
        can_even = self._rebalancings < _MOST_REBALANCINGS and len(reading.volume_mb) > 1
        now = level if can_even else worst
        hardware = cheapest_next(self.built, self._offers, self._usable, now, now * self._still_to_grow)
        price = self.built.cost_of(hardware) if hardware else math.inf
        soft = {one.fix: one for one in self._offers if one.fix in (REBALANCE, RETILT) and one.cost < price}
        if self._is_being_built():  # Then new shares are part of the job.
            soft[REBALANCE] = Offer(REBALANCE, 0.0)
        evened = self._evened(reading, self.built)
        moved = max(
            (abs(share - self.built.camping.get(name, -1)) for name, share in evened.items()), default=0
        )
        # Nobody rebalances for the sake of a few weeks.
        lasts = level * (1 if self._is_being_built() else self._in_a_while) < _UNEVEN or not hardware
        if REBALANCE in soft and can_even and worst > _UNEVEN * level and lasts and moved >= _LEAST_MOVED:
            self._rebalancings += 1
            self._take(soft[REBALANCE], replace(self.built, camping=evened), reading)
        elif RETILT in soft and self._retilts_deg and worst * self._still_to_grow < _RETILT_REACH:
            retilt_deg = self.built.retilt_deg + self._retilts_deg.pop(0)
            self._take(soft[RETILT], replace(self.built, retilt_deg=retilt_deg), reading)
        elif hardware:
            self._rebalancings, after = 0, self.built.with_offer(hardware)
            self._take(hardware, replace(after, camping=self._evened(reading, after)), reading)
        return self._trying is not None

    def _try_without_last(self, reading: Reading) -> bool:
        """The neighbours' fixes may have done its work."""
        if not (self._may_spare and self._is_being_built()):
            return False
        last = self.steps[-1]
        if reading.worst * capacity_gain(last.before, last.after, self._usable) < _SPARE_BELOW:
            self._trying = self.steps, self.built, reading, None
            self.steps, self.built = self.steps[:-1], last.before
        return self._trying is not None

    def _is_being_built(self) -> bool:
        return bool(self.steps) and self.steps[-1].run_month == self._month

    def _take(self, offer: Offer, after: Built, reading: Reading) -> None:
        self._trying = self.steps, self.built, reading, offer
        earliest = max(self._held[0] + 1 if self._held else 0, self.steps[-1].month if self.steps else 0)
        month = max(math.ceil(self._month - math.log(reading.worst) / self._slope), earliest)
        step = Step(month, offer, self.built.cost_of(offer), self.built, after, self._month)
        last = self.steps[-1] if self._is_being_built() else None
        if last and last.offer.fix == RETILT and offer.fix != REBALANCE:  # It has not spared the hardware.
            after = replace(after, retilt_deg=last.before.retilt_deg)
            self.steps = [*self.steps[:-1], replace(step, month=last.month, before=last.before, after=after)]
        elif last and offer.fix == REBALANCE:
            self.steps = [*self.steps[:-1], replace(last, after=after)]
        elif last and last.offer.fix == REBALANCE and last.month == month and offer.fix != RETILT:
            self.steps = [*self.steps[:-1], replace(step, before=last.before)]
        else:
            self.steps = [*self.steps, step]
        self.built = after

    def _level(self, reading: Reading) -> float:
        """The pressure if the carriers among which UEs can be moved were evenly loaded."""
        bands, names = self.built.bands, list(reading.volume_mb) or list(reading.pressure)
        weights = [bands[name].capacity_mhz for name in names]
        return float(np.average([reading.pressure[name] for name in names], weights=weights))

    def _evened(self, reading: Reading, after: Built) -> dict[str, float]:
        """Shares that bring the carriers nearer to one level, with room for what `after` adds."""
        level, bands = self._level(reading), self.built.bands
        present = self.built.camping or reading.volume_mb
        total, room = sum(present.values()) + 1e-12, {}
        usual = 1 / (level * sum(bands[name].capacity_mhz for name in reading.volume_mb or bands))
        movable = reading.volume_mb or ({} if len(bands) > 1 else bands)
        for name in [*movable, *(name for name in after.bands if name not in bands)]:
            # The share that a MHz takes at full pressure. Of a carrier with few UEs, that shows little.
            share, per_mhz = present.get(name, 0) / total, usual
            if share and name in bands:
                seen = share / reading.pressure[name] / bands[name].capacity_mhz
                per_mhz *= (seen / usual) ** (share / (share + _TELLING_SHARE))
            room[name] = per_mhz * after.bands[name].capacity_mhz
        for name in room.keys() & self._most_share.keys():
            others, most = sum(room.values()) - room[name], self._most_share[name]
            room[name] = min(room[name], others * most / (1 - most))
        return (
            {name: round(float(own / sum(room.values())), 2) for name, own in room.items()}
            if len(room) > 1
            else {}
        )


class Search:
    def __init__(
        self, today: Look, offers: Sequence[Offer], growth: Growth, anchor: Anchor, target: Target
    ) -> None:
        resolved, layout = today.resolved, today.resolved.layout
        scenario, self._anchor, self._target = resolved.scenario, anchor, target
        bands = dict.fromkeys(layout.bands, 1.0) | {one.band: one.phones for one in offers if one.band}
        usable = {band.name: usable_share(scenario, band, phones) for band, phones in bands.items()}
        ruled_out = {"isotropic": (RETILT, SPLIT), "2d": (RETILT,)}.get(scenario.antenna.model, ())
        offers = [offer for offer in offers if offer.fix not in ruled_out]
        retilt_deg = retilts_deg(scenario, layout)
        self.sectors = {
            name: SectorSearch(
                Built(
                    {layout.plans[c].band.name: layout.plans[c].band for c in cells},
                    bool(layout.split[cells].any()),
                    float(retilt_deg[number]),
                ),
                offers,
                usable,
                growth.pace[number],
            )
            for number, (name, cells) in enumerate(
                zip(layout.sector_names, layout.cells_of_sector, strict=True)
            )
        }

    def upgrades(self) -> Upgrades:
        return {
            name: keys for name, own in self.sectors.items() if (keys := own.built.keys_beyond(own.first))
        }

    def settle(self, month: int, last_month: int, look: Look, look_again: Callable[[Upgrades], Look]) -> None:
        """Fixes what it can at this month's demand. `look` is of the network as it stands."""
        sectors, readings, coverage = list(self.sectors.values()), self._read(look), look.kpi("coverage")
        for sector, reading in zip(sectors, readings, strict=True):
            sector.begin(month, last_month, reading)
        for _ in range(_MOST_ROUNDS):
            if not sum(sector.try_next(reading) for sector, reading in zip(sectors, readings, strict=True)):
                break
            look = look_again(self.upgrades())
            lost = look.kpi("coverage") < coverage - _MOST_COVERAGE_LOST
            readings = [
                sector.judge(reading, lost_coverage=lost) or reading
                for sector, reading in zip(sectors, self._read(look), strict=True)
            ]
        for sector, reading in zip(sectors, readings, strict=True):
            sector.end(reading)

    def strain(self, look: Look, month: float = math.inf) -> Floats:
        """[seed, cell]. Once a sector is changed, the counters may only make the twin's answer worse."""
        factors = self._anchor.factors(look.resolved)
        changed = np.array(
            [any(step.month <= month for step in sector.steps) for sector in self.sectors.values()]
        )
        return look.strain * np.where(changed[look.resolved.layout.sector], factors.clip(1), factors)

    def _read(self, look: Look) -> list[Reading]:
        resolved, layout, strain = look.resolved, look.resolved.layout, self.strain(look)
        mean = strain.mean(axis=0)
        wary = mean + np.maximum(strain.std(axis=0) / math.sqrt(max(len(strain) - 1, 1)), _MARGIN * mean)
        if not any(look.twins):  # The first seed is the scenario's own, on which the plan will be run.
            wary = np.maximum(wary, strain[0] * (1 + _MARGIN))
        # Near its limit, throughput falls about as the square of traffic.
        pressure = wary if self._target.counter == PRB else np.sqrt(wary)
        movable = Camping(resolved, Population(resolved)).has_choice()[layout.sector, layout.carrier]
        volume_mb, readings = look.volume_mb.mean(axis=0), []
        for cells in layout.cells_of_sector:
            reading = Reading(float(wary[cells].max()), {}, {})
            for c in cells:
                name = layout.plans[c].band.name
                reading.pressure[name] = max(reading.pressure.get(name, 0), pressure[c])
                if movable[c]:
                    reading.volume_mb[name] = reading.volume_mb.get(name, 0) + volume_mb[c]
            readings.append(reading)
        return readings
