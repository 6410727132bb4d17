"""Controllers that never change their minds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from celltwin.bridge.controller import Controller
from celltwin.bridge.link import Observation, Settings
from celltwin.controllers.trained import read_fields


class Nothing(Controller):
    """Takes the first free role, and leaves the scenario's own settings alone."""

    role, counters, settings = None, (), ()


class Fixed(Controller):
    """Sets these values, once."""

    counters = ()

    def __init__(self, values: Mapping[str, Any], role: str | None) -> None:
        self._values, self.role, self.settings = values, role, list(values)

    def act(self, observation: Observation) -> Settings:
        return None if observation.step else self._values


class _Tuned(Struct):
    role: str | None
    settings: dict[str, float | list[float | None] | dict[str, float]]
    candidate: dict[str, dict[str, float]] = {}


def tuned(folder: Path, candidate: bool = False) -> Fixed:
    """What `celltwin tune` advises, or with `candidate`, what it found even if that was not confirmed."""
    about = read_fields(folder, "constant", _Tuned)
    return Fixed((candidate and about.candidate) or about.settings, about.role)
