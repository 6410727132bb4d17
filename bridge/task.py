"""A learning task: which counters a policy sees, which settings its numbers move, and what it earns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from celltwin.bridge.controller import Controller
from celltwin.bridge.link import HANDOVERS, NetworkView, Observation, Rows, Settings
from celltwin.bridge.objectives import THROUGHPUT, Objective, Reward, objective
from celltwin.common.arrays import Array
from celltwin.common.errors import InputError

_PER_CARRIER = "imlb_target_dbm"
_WEAKEST_DBM, _LARGEST = -140.0, 1e9


@dataclass(frozen=True)
class Task:
    counters: Sequence[str] = ("active_users", "prb_utilisation", THROUGHPUT)
    settings: Mapping[str, tuple[float, float] | list[float]] = field(default_factory=dict)
    """A tuple (low, high) is a range that [-1, 1] maps onto. A list holds discrete choices."""
    objectives: Sequence[str | Reward | Objective] = ("throughput",)
    preference: Sequence[float] | None = None
    """Weights that make one reward of several objectives. Without them, the reward is a vector."""
    handovers: bool = False
    """Adds each UE's RSRPs and cell to the observation, and a choice for it: 0 to stay, k for cell k."""

    @cached_property
    def rewards(self) -> list[Objective]:
        rewards = [objective(given) for given in self.objectives]
        if not rewards:
            raise InputError("A task needs an objective.")
        weights = np.ones(len(rewards)) if self.preference is None else np.asarray(self.preference)
        if (
            weights.shape != (len(rewards),)
            or weights.dtype.kind not in "fiu"
            or not np.isfinite(weights).all()
        ):
            raise InputError(
                f"The preference needs {len(rewards)} finite weights, one for each objective, "
                f"not {self.preference!r}."
            )
        return rewards

    @property
    def vector_reward(self) -> bool:
        return self.preference is None and len(self.objectives) > 1

    def hello(self) -> dict[str, Any]:
        """What to ask the twin for."""
        needs = [one.counters for one in self.rewards]
        counters = [*"*" * (None in needs), *self.counters, *(name for need in needs for name in need or ())]
        return {"counters": counters, "settings": list(self.settings), "ue_reports": self.handovers}


RSRP_RANGE_DBM = (-120.0, -60.0)
LOAD_BALANCING = Task(
    settings=dict.fromkeys(
        (_PER_CARRIER, "a2_threshold_dbm", "a5_threshold1_dbm", "a5_threshold2_dbm"), RSRP_RANGE_DBM
    ),
    objectives=("t_min", "t_std"),
)
"""The thesis': on four carriers, 12 observations and 24 actions."""


class Codec:
    """A task on some cells of a network: observations to vectors, and actions to settings."""

    def __init__(self, task: Task, network: NetworkView, cells: Sequence[int] | None = None) -> None:
        self._task, self._network = task, network
        self._cells = np.arange(len(network.cells)) if cells is None else np.array(cells)
        self._all_cells, width = len(self._cells) == len(network.cells), len(network.cells)
        self._seen = (
            width * np.array([network.counters[n] for n in task.counters], int)[:, None] + self._cells
        ).ravel()
        self._weights = (
            None if task.vector_reward else np.array([1] if task.preference is None else task.preference)
        )
        ranges, self._choices, self.action_names = [], [], []
        for name, values in task.settings.items():
            if not len(values) or (isinstance(values, tuple) and (len(values) != 2 or values[0] > values[1])):
                raise InputError(f"{name} takes a tuple (low, high) or a list of choices, not {values}.")
            for info, row, cell in self._entries(name):
                if not all(info.low <= value <= info.high for value in values):
                    raise InputError(f"{name} can go from {info.low:g} to {info.high:g}, so not to {values}.")
                if isinstance(values, tuple):
                    ranges.append((row * width + cell, *values, info.whole))
                    self.action_names.append((network.cell_names[cell], info.name))
                else:
                    self._choices.append((row * width + cell, list(values)))
        index, self._low, self._high, whole = np.array(ranges, float).reshape(-1, 4).T
        self._ranged, self._whole = index.astype(int), np.flatnonzero(whole)
        self._ues = {name: row for row, name in enumerate(network.welcome.ues if task.handovers else [])}
        self._names = [network.cell_names[cell] for cell in self._cells]

        size = len(self._seen) + 2 * len(self._ues) * len(self._cells)
        self.observation_space = spaces.Box(0, _LARGEST, (size,), np.float32)
        counts = [len(values) for _, values in self._choices] + [len(self._cells) + 1] * len(self._ues)
        parts: dict[str, Any] = (
            {"continuous": spaces.Box(-1, 1, (len(ranges),), np.float32)} if ranges else {}
        )
        parts |= {"discrete": spaces.MultiDiscrete(counts)} if counts else {}
        if not parts:
            raise InputError("A task needs settings to move, or handovers.")
        self.action_space: spaces.Space[Any] = (
            spaces.Dict(parts) if len(parts) > 1 else next(iter(parts.values()))
        )
        self._counts, self._both = np.array(counts), len(parts) > 1

    def _entries(self, name: str) -> list[tuple[Any, int, int]]:
        """Cell by cell. A threshold towards a cell's own carrier means nothing, and is left out."""
        network = self._network
        rows = [row for flat, row in network.settings.items() if name in (flat, flat.partition(".")[0])]
        return [
            (network.welcome.settings[row], row, cell)
            for cell in self._cells.tolist()
            for row in rows or [network.setting_row(name)]
            if network.welcome.settings[row].name != f"{_PER_CARRIER}.{network.cells[cell].carrier}"
        ]

    def vector(self, observation: Observation) -> Array:
        values = observation.counters.array.take(self._seen)
        if self._ues:
            heard = np.zeros((len(self._ues), 2, len(self._cells)))
            for report in observation.ues:
                levels = [report.rsrp_dbm.get(name, _WEAKEST_DBM) for name in self._names]
                heard[self._ues[report.ue]] = levels, [name == report.cell for name in self._names]
                heard[self._ues[report.ue], 0] = (heard[self._ues[report.ue], 0] - _WEAKEST_DBM).clip(0) / 100
            values = np.r_[values, heard.ravel()]
        return values.astype(np.float32)

    def reward(self, observation: Observation) -> Any:
        counters = observation.counters
        if not self._all_cells:
            counters = Rows(self._network.counters, counters.array[:, self._cells])
        rewards = np.array([one.reward(counters) for one in self._task.rewards], float)
        return rewards.astype(np.float32) if self._weights is None else float(rewards @ self._weights)

    def apply(self, action: Any, settings: Array) -> dict[str, str]:
        """Writes the action into settings[setting, cell], and returns its handovers."""
        if len(self._ranged):
            part = np.asarray(action["continuous"] if self._both else action, float)
            if part.shape != self._ranged.shape or not abs(part).max() <= 1:
                raise InputError(
                    f"The action must be {len(self._ranged)} numbers from -1 to 1. "
                    "To clip those outside, use gymnasium.wrappers.ClipAction."
                )
            values = np.minimum(self._low + (part + 1) / 2 * (self._high - self._low), self._high)
            if len(self._whole):
                values[self._whole] = values[self._whole].round()
            settings.put(self._ranged, values)
        if not len(self._counts):
            return {}
        picks = np.asarray(action["discrete"] if self._both else action)
        if (
            picks.shape != self._counts.shape
            or ((picks < 0) | (picks >= self._counts) | (picks % 1 != 0)).any()
        ):
            raise InputError(
                f"The action must be {len(self._counts)} whole numbers, each below its count of choices."
            )
        picked = picks.astype(int).tolist()
        for (index, choices), pick in zip(self._choices, picked, strict=False):
            settings.put(index, choices[pick])
        moves = zip(self._ues, picked[len(self._choices) :], strict=True)
        return {ue: self._names[pick - 1] for ue, pick in moves if pick}


class PolicyController(Controller):
    """A policy that was trained on `task`, as a controller. With `per_sector`, a copy runs on each sector."""

    def __init__(self, task: Task, policy: Callable[[Array], Any], *, per_sector: bool = False) -> None:
        self.task, self.policy, self._per_sector = task, policy, per_sector
        self.counters, self.settings, self.ue_reports = task.counters, list(task.settings), task.handovers

    def start(self, network: NetworkView) -> None:
        parts = network.sectors.values() if self._per_sector else [None]
        self.codecs = [Codec(self.task, network, cells) for cells in parts]

    def act(self, observation: Observation) -> Settings:
        settings, handovers = observation.settings.array.copy(), dict[str, str]()
        for codec in self.codecs:
            handovers |= codec.apply(self.policy(codec.vector(observation)), settings)
        return (
            {**Rows(observation.network.settings, settings), HANDOVERS: handovers} if handovers else settings
        )
