"""A trained load balancer as a controller. A copy of it runs on each controlled sector."""

from pathlib import Path
from typing import Any

import numpy as np

from celltwin.bridge.controller import Controller
from celltwin.bridge.link import Network, Observation, Settings
from celltwin.bridge.task import Codec, Task
from celltwin.controllers.balancing.policy import Policies
from celltwin.controllers.balancing.preferences import parse_preference
from celltwin.data.errors import InputError


def sector_shape(network: Network, cells: list[int]) -> list[str]:
    """What must match between the sector that a policy learned on and one that it runs on."""
    return [
        f"{network.cells[c].bandwidth_mhz:g} MHz at {network.cells[c].frequency_mhz:g} MHz" for c in cells
    ]


class Learned(Controller):
    def __init__(self, folder: Path, preference: Any = None, member: int | None = None) -> None:
        """`preference` weighs the objectives. `member` picks one of several stored policies instead."""
        self._policies, self._about = Policies.load(folder)
        self._folder, self._member, about = folder, member, self._about
        if member is not None and member not in range(len(self._policies)):
            raise InputError(f"{folder} holds {len(self._policies)} policies, so member must be below that.")
        self._preference = (
            None if preference is None else parse_preference(preference, len(about["objectives"]))
        )
        self._task = Task(about["counters"], {name: tuple(ends) for name, ends in about["ranges"].items()})
        self.counters, self.settings = self._task.counters, list(self._task.settings)

    def start(self, network: Network) -> None:
        for sector, cells in network.sectors.items():
            if (shape := sector_shape(network, cells)) != self._about["sector"]:
                raise InputError(
                    f"{self._folder.name} was trained on sectors of "
                    f"{', '.join(self._about['sector'])}, but {sector} "
                    f"has {', '.join(shape)}. Train one on this scenario with celltwin train."
                )
        self._codecs = [Codec(self._task, network, cells) for cells in network.sectors.values()]

    def act(self, observation: Observation) -> Settings:
        seen = np.array([codec.vector(observation) for codec in self._codecs])
        settings = observation.settings.array.copy()
        for codec, action in zip(
            self._codecs, self._policies.act(seen, self._preference, self._member), strict=True
        ):
            codec.apply(action, settings)
        return settings
