"""Fitted models and trained actors, as trained folders."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from celltwin.controllers.hvft.features import Features
from celltwin.controllers.hvft.forecast import Forecaster
from celltwin.controllers.hvft.model import CellModel
from celltwin.controllers.hvft.network import Actor, Network
from celltwin.controllers.hvft.outlook import Outlook
from celltwin.controllers.hvft.sharing import SharedCell
from celltwin.controllers.hvft.throughput import ThroughputTable
from celltwin.controllers.trained import Array, read_trained, write_trained
from celltwin.data.errors import InputError

_SHARED = ("devices", "empty_mb", "crowding", "slowing", "price_mb")


def _prefixed(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def _under(prefix: str, tensors: dict[str, Array]) -> dict[str, Array]:
    return {name.partition("/")[2]: array for name, array in tensors.items() if name.startswith(f"{prefix}/")}


def _read(folder: Path, controller: str) -> tuple[dict[str, Any], dict[str, Array]]:
    description, tensors = read_trained(folder)
    if description["controller"] != controller:
        raise InputError(
            f"{folder} holds a {description['controller']} controller, not one from train {controller}."
        )
    return description, tensors


@dataclass(frozen=True)
class Knowledge:
    """What the heuristic, MPC and the planner know of a network."""

    shared: SharedCell
    forecaster: Forecaster
    outlook: Outlook
    heuristic_gain: float

    def save(self, folder: Path, description: dict[str, Any]) -> None:
        paper = self.shared.paper
        tensors = _prefixed("forecast", self.forecaster.weights) | {"usual_state": paper.usual_state}
        tensors |= _prefixed("outlook", vars(self.outlook)) | _prefixed("table", vars(paper.throughput))
        numbers = {name: float(getattr(self.shared, name)) for name in _SHARED}
        numbers |= {
            "median_mbps": paper.median_mbps,
            "noise_users": paper.noise_users,
            "gain": self.heuristic_gain,
        }
        write_trained(folder, "planner", description | {"model": numbers}, tensors)

    @classmethod
    def load(cls, folder: Path) -> Self:
        description, tensors = _read(folder, "planner")
        numbers, table = description["model"], ThroughputTable(**_under("table", tensors))
        paper = CellModel(table, tensors["usual_state"], numbers["median_mbps"], numbers["noise_users"])
        shared = SharedCell(paper, *(numbers[name] for name in _SHARED))
        forecaster = Forecaster(_under("forecast", tensors), changes=False)
        return cls(shared, forecaster, Outlook(**_under("outlook", tensors)), numbers["gain"])


def save_actor(
    folder: Path, actor: Actor, forecaster: Forecaster | None, description: dict[str, Any]
) -> None:
    tensors = {"actor": actor.network.flat.astype(np.float16), "usual_state": actor.usual_state}
    tensors |= _prefixed("forecast", forecaster.weights if forecaster else {})
    features = {field.name: getattr(actor.features, field.name) for field in fields(Features)}
    write_trained(folder, "ddpg", description | {"features": features}, tensors)


def load_actor(folder: Path) -> tuple[Actor, Forecaster | None, dict[str, Any]]:
    description, tensors = _read(folder, "ddpg")
    features = Features(**description["features"])
    actor = Actor(
        Network(features.size, tensors["actor"].astype(np.float32)), features, tensors["usual_state"]
    )
    return (
        actor,
        Forecaster(_under("forecast", tensors), features.changes) if features.horizon else None,
        description,
    )
