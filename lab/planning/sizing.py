"""Which hardware a sector tries next, by a rough count of capacity. The twin then says if it was right."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, combinations
from typing import Any, Self

import numpy as np

from celltwin.lab.planning.costs import ADD, RETILT, SPLIT, WIDEN, Offer
from celltwin.twin.air import Band
from celltwin.twin.scenario import Scenario

_SPLIT_GAIN = 1.5  # Less than 2, since the halves are unequal and interfere.
_MOST_OPTIONS = 10


@dataclass(frozen=True)
class Built:
    """A sector as it stands."""

    bands: dict[str, Band]
    split: bool
    retilt_deg: float
    camping: dict[str, float] = field(default_factory=dict)

    def with_offer(self, offer: Offer) -> Self:
        if offer.band:
            return replace(self, bands=self.bands | {offer.band.name: offer.band})
        return replace(self, split=self.split or offer.fix == SPLIT)

    def can_take(self, offer: Offer) -> bool:
        if offer.band is None:
            return offer.fix == SPLIT and not self.split
        if present := self.bands.get(offer.band.name):
            return offer.fix == WIDEN and offer.band.prbs > present.prbs
        return offer.fix == ADD

    def cost_of(self, offer: Offer) -> float:
        """A carrier of a split sector is two cells."""
        return offer.cost * (2 if self.split and offer.band else 1)

    def keys_beyond(self, before: "Built") -> dict[str, Any]:
        """As an entry of the scenario's `sectors`."""
        carriers = {n: band.bandwidth_mhz for n, band in self.bands.items() if band != before.bands.get(n)}
        keys = {"carriers": carriers, "split": self.split != before.split}
        keys |= {"camping": self.camping if self.camping != before.camping else {}}
        retilt = {f"{RETILT}_deg": self.retilt_deg} if self.retilt_deg != before.retilt_deg else {}
        return {name: value for name, value in keys.items() if value} | retilt


def usable_share(scenario: Scenario, band: Band, phones: float) -> float:
    """Roughly, the share of all demand that could use this carrier, on which `phones` can camp."""
    weights, able = [], []
    for group in scenario.ues.values():
        weights.append(np.mean(group.offered_mbps) * (group.per_sector or group.count or 1) + 1e-12)
        share = float(not group.bands or band.name.casefold() in map(str.casefold, group.bands))
        if band.air.nr and group.nr_mode == "none":
            share = 0.0
        dual = band.air.nr and group.max_carriers > 1 and group.nr_mode != "standalone"
        able.append(share * (group.aggregating_share if dual else phones))
    return float(np.average(able, weights=weights))


def cheapest_next(
    built: Built, offers: Sequence[Offer], usable: dict[str, float], now: float, at_end: float
) -> Offer | None:
    """Of the cheapest set that gives `at_end` times the capacity, the cheapest that gives `now` times."""

    def gain(chosen: Sequence[Offer]) -> float:
        after = built
        for offer in sorted(chosen, key=lambda one: one.band.prbs if one.band else 0):
            after = after.with_offer(offer)
        return capacity_gain(built, after, usable)

    options = [offer for offer in offers if built.can_take(offer) and gain([offer]) > 1.01]
    options = sorted(options, key=lambda offer: built.cost_of(offer) / (gain([offer]) - 1))[:_MOST_OPTIONS]
    if not options:
        return None
    sets = chain.from_iterable(combinations(options, size + 1) for size in range(len(options)))
    by_cost = sorted(sets, key=lambda chosen: sum(map(built.cost_of, chosen)))
    best = next((chosen for chosen in by_cost if gain(chosen) >= at_end), tuple(options))
    if enough := [offer for offer in best if gain([offer]) >= now]:
        return min(enough, key=built.cost_of)
    # A split comes last, since it doubles the cost of each carrier after it.
    return max(best, key=lambda offer: (offer.fix != SPLIT, gain([offer])))


def capacity_gain(before: Built, after: Built, usable: dict[str, float]) -> float:
    return _capacity(after, usable) / _capacity(before, usable) * _SPLIT_GAIN ** (after.split - before.split)


def _capacity(built: Built, usable: dict[str, float]) -> float:
    """In MHz. A carrier that only some phones have takes no more than their traffic."""
    for_all_mhz = sum(band.capacity_mhz for name, band in built.bands.items() if usable[name] > 0.99) or 1.0
    for_some = {name: band for name, band in built.bands.items() if usable[name] <= 0.99}
    total_mhz = for_all_mhz + sum(band.capacity_mhz for band in for_some.values())
    return min(total_mhz, for_all_mhz / (1 - max((usable[name] for name in for_some), default=0)))
