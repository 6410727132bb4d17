"""A link at the `flow` fidelity: what `tti` would make of its neighbours, and of its last blocks."""

import math

import numpy as np

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.delivery import bits_to_next_end
from celltwin.twin.kernels.draws import TAIL, uniform
from celltwin.twin.kernels.radio import busy_draw, is_busy
from celltwin.twin.kernels.state import (
    DB_STEPS,
    HARQ_MS,
    HEARD,
    LOWEST_DB,
    MOST_SHARERS,
    STEPS_PER_DB,
    Net,
    Record,
)

_ONE, _ZERO = np.float32(1), np.float32(0)
_DB_PER_OCTAVE = np.float32(10 * math.log10(2))
_WHOLE = np.float32(0.9)
_SLICES = 4
_LONG_BURST_MS = 500
"""Beyond this a tail is under 1 % of a download, and not worth an event."""


@inline
def rates_of(net: Net, link: Record, sharers: int) -> Record:
    return net.rates[(link.rates + min(sharers, MOST_SHARERS) - 1) * DB_STEPS + link.sinr_step]


@inline
def flicker(net: Net, load: float, churn_per_ms: float) -> float:
    """The chance that a cell has started or stopped sending since its neighbours' UEs measured it."""
    unrelated = max(2 * load * (1 - load), 1e-6)
    age_ms = net.config.cqi_delay_ms + net.config.cqi_period_ms / 2
    return unrelated * (1 - math.exp(-churn_per_ms * age_ms / unrelated))


@kernel
def _across_the_band(net: Net, u: int, cell: Record, steady: float) -> float:
    """The impairment under neighbours that use part of the band. Like this cell, they fill it from below."""
    link, draw = net.link[u], busy_draw(net)
    own = cell.activity if cell.simulated else _ONE
    if link.bits_per_ms == 0:  # It is not yet in the cell's plan.
        wanted_bits = min(np.float32(bits_to_next_end(net.ue[u])), cell.peak_bits)
        own += wanted_bits / max(rates_of(net, link, 1).bits_per_ms * cell.payload, _ONE)
    grid = net.grid[cell.grid]
    own = min(max(own, np.float32(grid.group_share)), np.float32(grid.usable_share))
    slice_prbs = own * cell.prbs / np.float32(_SLICES)
    slice_prbs *= (_ONE / own) ** (net.config.tune[4] * np.float32(cell.listed > 1))
    product = 1.0
    for number in range(_SLICES):
        ratio = steady
        for k in range(HEARD):
            other = net.cell[link.heard_cell[k]]
            overlap = min(max(other.activity * other.prbs / slice_prbs - np.float32(number), _ZERO), _ONE)
            ratio += link.heard[k] * overlap * np.float32(is_busy(other, draw))
        product *= 1 + 1 / np.float64(ratio)
    return np.float32(1 / max(math.sqrt(math.sqrt(product)) - 1, 1e-9))


@kernel
def look(net: Net, u: int, cell: Record) -> None:
    """Takes the UE's SINR, with each neighbour busy or not as it is at this moment."""
    link, draw, tune = net.link[u], busy_draw(net), net.config.tune
    steady = link.floor + link.rest * np.float32(net.carrier[cell.carrier].load)
    ratio, partly, restless = steady, _ZERO, _ZERO
    for k in range(HEARD):
        other = net.cell[link.heard_cell[k]]
        share = other.activity * np.float32(is_busy(other, draw))
        ratio += link.heard[k] * share
        partly += link.heard[k] * np.float32((share > 0) & (share * other.prbs < _WHOLE * cell.prbs))
        restless += link.heard[k] * other.flicker
    if partly > np.float32(0.1) * steady:
        ratio = _across_the_band(net, u, cell, steady)
    sinr_db = -_DB_PER_OCTAVE * np.log2(ratio)

    # A neighbour that starts to send after the UE's report spoils a block, and the outer loop backs off.
    link.surprise = 0
    if restless > np.float32(0.003) * steady:
        for k in range(HEARD):
            harm = link.heard[k] / (link.heard[k] + tune[0] * steady + tune[5] * ratio)
            link.surprise += net.cell[link.heard_cell[k]].flicker * harm * harm
        sinr_db -= tune[1] * link.surprise / (_ONE + tune[2] * link.surprise)
    link.sinr_step = min(max(int((sinr_db - np.float32(LOWEST_DB)) * STEPS_PER_DB + 0.5), 0), DB_STEPS - 1)


@kernel
def tail_ms(net: Net, u: int) -> int:
    """How long after a burst's last block the UE still waits, for the repeat of one that failed."""
    link, now_ms = net.link[u], net.run.now_ms
    blocks = now_ms - link.burst_ms
    if blocks > _LONG_BURST_MS:
        return 0
    rates = rates_of(net, link, 1)
    bler = max(rates.bler, min(rates.bler + net.config.tune[3] * link.surprise, net.config.target_bler))
    # Counted back from the last block, the first failure is geometric.
    back = math.log(uniform(net.ue[u].key, TAIL, 2 * now_ms)) / math.log(1 - min(max(bler, 1e-9), 0.99))
    if back >= min(blocks, HARQ_MS):
        return 0
    again = min(
        max(rates.resent / (1 - rates.resent) / max(rates.bler, 0.01) - 1, 0) + net.config.tune[6], 0.5
    )
    rounds = 1 + (uniform(net.ue[u].key, TAIL, 2 * now_ms + 1) < again)
    # The fluid rate has already paid for the repeat's own TTI.
    return HARQ_MS * rounds - int(back) - (blocks > 1)
