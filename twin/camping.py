"""The carrier that each UE prefers while it is idle."""

import math

import numpy as np

from celltwin.common.arrays import Array, Floats, Indices, Mask
from celltwin.twin.population import Population
from celltwin.twin.resolved import ResolvedScenario

NONE = -1
"""The UE follows the cells' priorities."""
_CAMPING_STEP, _NEW_CELL_STEP, _MOVING_STEP = (math.sqrt(5) - 1) / 2, math.sqrt(3) - 1, math.sqrt(7) - 2


class Camping:
    def __init__(self, resolved: ResolvedScenario, population: Population) -> None:
        self._resolved, self._population, layout = resolved, population, resolved.layout
        self._can_camp = np.zeros((len(population.groups), len(layout.bands)), bool)
        for row, capability in zip(self._can_camp, resolved.capabilities.values(), strict=True):
            row[list(capability.partners)] = True
        self._draw = population.even_draws(_CAMPING_STEP).astype(np.float32)

    def usual_carriers(self) -> Indices:
        """Among equal priorities a site table's UEs spread by bandwidth. Or all would use the lowest band."""
        layout, population = self._resolved.layout, self._population
        prbs = self._by_sector(layout.prbs * layout.from_table).astype(np.float32)
        usual = _picked(prbs[population.sector] * self._can_camp[population.group], self._draw)
        if (new := np.array([plan.new for plan in layout.plans])).any() and not layout.from_table:
            # Those that are not sent to a new cell stay on the lowest old band, even if it is lower still.
            ues = np.flatnonzero(np.isin(population.sector, layout.sector[new]))
            reach = self._by_sector(~new / np.array([plan.band.frequency_mhz for plan in layout.plans]))
            reach = reach[population.sector[ues]] * self._options(ues)
            usual[ues] = np.where(reach.any(axis=1), reach.argmax(axis=1), NONE)
        return usual

    def own_carriers(self) -> Indices:
        """The one to which each UE gives top priority: its group's, unless its sector sends it elsewhere."""
        resolved, population, layout = self._resolved, self._population, self._resolved.layout
        shares = np.zeros(self._can_camp.shape)
        for row, group in zip(shares, population.groups, strict=True):
            for name, carrier in resolved.find_carriers(group.camping, "camping").items():
                row[carrier] = group.camping[name]
        own = _picked((shares * self._can_camp)[population.group], self._draw)
        if (new := np.array([plan.new for plan in layout.plans])).any():
            capacity_mhz = np.array([plan.band.capacity_mhz for plan in layout.plans])
            ues = np.flatnonzero(np.isin(population.sector, layout.sector[new]))
            room_mhz = self._by_sector(capacity_mhz)[population.sector[ues]] * self._options(ues)
            pick = _picked(room_mhz, population.even_draws(_NEW_CELL_STEP)[ues])
            moves = (pick != NONE) & (self._by_sector(new)[population.sector[ues], pick] > 0)
            own[ues[moves]] = pick[moves]
        if resolved.camping.any():
            self._rebalance(own)
        return own

    def has_choice(self) -> Mask:
        """[sector, carrier]: whether any UE can camp there, and on another of its sector's carriers too."""
        options = self._options(np.arange(len(self._population.group)))
        found = np.zeros(self._resolved.camping.shape, bool)
        ues, carriers = np.nonzero(options & (options.sum(axis=1, keepdims=True) > 1))
        found[self._population.sector[ues], carriers] = True
        return found

    def _rebalance(self, own: Indices) -> None:
        """Moves as few UEs as meet each sector's shares, since a cell's users may be unlike the others'."""
        wanted, population = self._resolved.camping, self._population
        ues = np.flatnonzero(wanted.sum(axis=1)[population.sector])
        options, sector = self._options(ues), population.sector[ues]
        free = (options.sum(axis=1) > 1) & (options * wanted[sector]).any(axis=1)
        ues, options, sector = ues[free], options[free], sector[free]
        # The last column, which NONE picks, is of the UEs that have no carrier of their own.
        now = np.zeros((len(wanted), wanted.shape[1] + 1))
        np.add.at(now, (sector, own[ues]), self._weights()[ues])
        now /= now.sum(axis=1, keepdims=True) + 1e-300
        lacking = np.pad(wanted, ((0, 0), (0, 1))) - now
        leaving = (-lacking / (now + 1e-300)).clip(0)[sector, own[ues]]
        draw = population.even_draws(_MOVING_STEP)[ues]
        moves = draw < leaving
        pick = _picked((lacking[sector, :-1].clip(0) * options)[moves], draw[moves] / leaving[moves])
        own[ues[moves][pick != NONE]] = pick[pick != NONE]

    def _weights(self) -> Floats:
        population = self._population
        return np.array([np.mean(group.offered_mbps) + 1e-9 for group in population.groups])[population.group]

    def _options(self, ues: Indices) -> Mask:
        """[UE, carrier]: those of its home sector on which it can camp."""
        population, present = self._population, self._by_sector(1) > 0
        return present[population.sector[ues]] & self._can_camp[population.group[ues]]

    def _by_sector(self, by_cell: Array | float) -> Floats:
        """[sector, carrier]"""
        layout = self._resolved.layout
        values = np.zeros((len(layout.sector_names), len(layout.bands)))
        values[layout.sector, layout.carrier] = by_cell
        return values


def _picked(weights: Array, draw: Array) -> Indices:
    """A column for each row, by its weights and a draw from 0 to 1."""
    edges = weights.cumsum(axis=1)
    return np.where(edges[:, -1] > 0, (draw[:, None] * edges[:, -1:] < edges).argmax(axis=1), NONE)
