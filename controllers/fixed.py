"""Controllers that never change their minds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from celltwin.bridge.controller import Controller
from celltwin.bridge.link import Observation, Settings
from celltwin.controllers.trained import read_description
from celltwin.data.errors import InputError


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


def tuned(folder: Path) -> Fixed:
    """What `celltwin tune` found."""
    description = read_description(folder)
    if not isinstance(description.get("settings"), dict):
        raise InputError(f"{folder} holds no settings. Copy the folder again, or tune again.")
    return Fixed(description["settings"], description.get("role"))
