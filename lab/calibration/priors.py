"""The fit's unknowns, each in standard deviations from what is usual, and the values that they stand for."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from celltwin.common.arrays import Floats, Indices
from celltwin.lab.calibration.surrogate import Values

MOST_OVERHEAD = 0.6
_MOST_CELL_DB, _MOST_USERS_DB, _MOST_FACTOR = 10.0, 10.0, 1.6
_USUAL_BIT_PER_HZ = 2.5


class Prior(NamedTuple):
    """Standard deviations of the part that all cells share, of a carrier's and of a cell's own."""

    network: float
    carrier: float = 0.0
    cell: float = 0.0


PRIORS = {
    "width_factor": Prior(0, 0.5),  # Of its logarithm
    "cell_db": Prior(3, 1.5, 1.5),
    "users_db": Prior(0, 1.5, 2.5),
    "overhead": Prior(0.8, 0.6, 0.7),  # Of its logit
    "peak_rate_mbps": Prior(0.7, 0.4, 0.4),  # Of its logarithm
    "aggregating_share": Prior(1.5, 0.7, 0.8),  # Of its logit
    "idle_interference": Prior(0.8),  # Of its logit
    "video_mbps": Prior(0.3),  # Of its logarithm
    "throughput_factor": Prior(0.15),  # Of its logarithm
    "cqi_offset": Prior(3),
}
# Waves of 1 to 6 cycles a day, which together let users' signal vary by about 1 dB around its mean.
_HOUR_SHAPES = np.array(
    [
        0.6 / cycles**0.5 * wave(cycles * np.arange(24) * np.pi / 12)
        for cycles in range(1, 7)
        for wave in (np.sin, np.cos)
    ]
)
SECTOR_HOURS, CELL_HOURS = 1.0, 1.0
"""How much of that a sector's users and a cell's have of their own, beside the network's."""
OF_CELLS = [name for name, prior in PRIORS.items() if prior.cell]


@dataclass
class Unknowns:
    """Each has a standard normal prior. `fixed` holds the values, by cell, that are given or decided."""

    carrier: Indices
    nominal_mhz: Floats
    usual_aggregating_share: Floats
    """0 where a cell's users cannot aggregate."""
    load_by_hour: Floats | None
    """None unless the counters tell all the hours of a day apart."""
    fixed: dict[str, Floats] = field(default_factory=dict)
    """NaN in a cell leaves it to the fit."""

    def __post_init__(self) -> None:
        carriers = self.carrier.max() + 1
        self._places: dict[str, tuple[int, int]] = {}
        self.secondary, size = np.ones(len(self.carrier), bool), 0
        for name, prior in PRIORS.items():
            self._places[name] = size, size + bool(prior.network)
            size += bool(prior.network) + carriers * bool(prior.carrier)
        self.hour_shapes = 0 * _HOUR_SHAPES
        if self.load_by_hour is not None:
            # What rises and falls with the load is put down to the load, or growth would be misjudged.
            swing = self.load_by_hour - self.load_by_hour.mean()
            self.hour_shapes = _HOUR_SHAPES - np.outer(_HOUR_SHAPES @ swing, swing) / (swing @ swing + 1e-12)
        self.shared, self.own = (
            np.zeros(size + _HOUR_SHAPES.shape[0]),
            np.zeros((len(self.carrier), len(OF_CELLS))),
        )
        self.own_hours = np.zeros((len(self.carrier), len(_HOUR_SHAPES)))

    def width_places(self, carriers: Indices) -> Indices:
        """In `shared`."""
        return self._places["width_factor"][1] + carriers

    def values(
        self, cells: Indices | None = None, shared: Floats | None = None, own: Floats | None = None
    ) -> Values:
        """For these cells. `shared` and `own` stand in for the present ones, and may have leading axes."""
        cells = np.arange(len(self.carrier)) if cells is None else cells
        shared, own = self.shared if shared is None else shared, self.own[cells] if own is None else own
        x = {}
        for name, prior in PRIORS.items():
            network, first = self._places[name]
            x[name] = np.zeros(own.shape[:-1]) + prior.network * shared[..., network, None]
            if prior.carrier:
                x[name] += prior.carrier * shared[..., first + self.carrier[cells]]
            if prior.cell:
                x[name] += prior.cell * own[..., OF_CELLS.index(name)]
        free = {
            "width_factor": np.exp(x["width_factor"]),
            "cell_db": _MOST_CELL_DB * np.tanh(x["cell_db"] / _MOST_CELL_DB),
            "users_db": _MOST_USERS_DB * np.tanh(x["users_db"] / _MOST_USERS_DB),
            "overhead": MOST_OVERHEAD * expit(logit(0.05) + x["overhead"]),
            "peak_rate_mbps": _USUAL_BIT_PER_HZ
            * self.nominal_mhz[cells]
            * np.exp(x["peak_rate_mbps"].clip(-4, 3)),
            "aggregating_share": expit(logit(self.usual_aggregating_share[cells]) + x["aggregating_share"]),
            "secondary": self.secondary[cells] * np.ones_like(x["cell_db"]),
            "idle_interference": expit(logit(0.15) + x["idle_interference"]),
            "video_mbps": 5 * np.exp(x["video_mbps"]),
            "throughput_factor": _MOST_FACTOR ** np.tanh(x["throughput_factor"] / np.log(_MOST_FACTOR)),
            "cqi_offset": 7 + x["cqi_offset"],
        }
        for name, given in self.fixed.items():
            free[name] = np.where(np.isnan(given[cells]), free[name], given[cells])
        waves = shared[..., None, -len(_HOUR_SHAPES) :] + self.own_hours[cells]
        return Values(**free, hour_db=waves @ self.hour_shapes)
