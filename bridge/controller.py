"""What a controller is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from celltwin.bridge.link import HANDOVERS, Link, Network, Observation, Settings
from celltwin.bridge.protocol import VERSION, Hello
from celltwin.data.errors import InputError


class Controller:
    """Subclass this and write `act`. The attributes say what to ask for; None takes all that the role has."""

    role: str | None = "balancer"
    cells: Sequence[str] | None = None
    counters: Sequence[str] | None = None
    settings: Sequence[str] | None = None
    period_ms: int | None = None
    ue_reports: bool = False
    neighbours: bool = False

    link: Link
    """For looking ahead with `snapshot`, `step` and `restore`."""

    def start(self, network: Network) -> None:
        """Called before each episode."""

    def act(self, observation: Observation) -> Settings:
        """The settings to change, if any. The key "handovers" takes a dict from UE to cell."""
        return None


def hello_of(controller: Controller) -> Hello:
    def listed(names: Sequence[str] | None) -> list[str] | None:
        return None if names is None else [names] if isinstance(names, str) else list(names)

    wanted = listed(controller.cells), listed(controller.counters), listed(controller.settings)
    extras = controller.period_ms, controller.ue_reports, controller.neighbours
    return Hello(VERSION, controller.role, type(controller).__name__, *wanted, *extras)


def decide(controller: Controller, observation: Observation) -> tuple[Settings, Mapping[str, str] | None]:
    """The controller's settings and handovers."""
    if observation.step == 0:
        controller.start(observation.network)
    answer: Any = controller.act(observation)
    if answer is None or isinstance(answer, np.ndarray):
        return answer, None
    if not isinstance(answer, Mapping):
        name = type(controller).__name__
        raise InputError(f"{name}.act must return a dict of settings or None, not {type(answer).__name__}.")
    return {name: value for name, value in answer.items() if name != HANDOVERS}, answer.get(HANDOVERS)


def drive(controller: Controller, link: Link, episodes: int = 1) -> None:
    controller.link = link
    for episode in range(episodes):
        observation = link.reset() if episode else link.observe()
        while not observation.last:
            observation = link.step(*decide(controller, observation))
