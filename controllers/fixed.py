"""Controllers that never change their minds."""

from pathlib import Path

from celltwin.bridge.controller import Controller
from celltwin.bridge.link import Observation, Settings
from celltwin.controllers.trained import read_description
from celltwin.data.errors import InputError


class Nothing(Controller):
    """Takes the first free role, and leaves the scenario's own settings alone."""

    role, counters, settings = None, (), ()


class Constant(Controller):
    """Sets what `celltwin tune` found, once."""

    counters = ()

    def __init__(self, folder: Path) -> None:
        description = read_description(folder)
        if not isinstance(description.get("settings"), dict):
            raise InputError(f"{folder} holds no settings. Copy the folder again, or tune again.")
        self._values = description["settings"]
        self.role, self.settings = description.get("role"), list(self._values)

    def act(self, observation: Observation) -> Settings:
        return None if observation.step else self._values
