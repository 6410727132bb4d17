"""The arms of a comparison, and what differs between them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from celltwin.common.errors import InputError
from celltwin.lab.refusals import NO_LOGS, flattened, refuse_keys
from celltwin.lab.runs.running import own_controllers
from celltwin.twin.loader import ScenarioSource, load_scenario, parse_overrides
from celltwin.twin.scenario import Scenario

Variant = str | Path | Mapping[str, Any]
_SEPARATOR = re.compile(r';\s*(?=(?:"[^"]*"|[\w.*?-])+=)(?=(?:[^"]*"[^"]*")*[^"]*$)')
"""A semicolon before a key, and outside quotes."""
NOT_SET = "(not set)"
# These change no result. The seeds are the study's, and the controllers the arm's.
_UNLISTED = {"version", "description", "caveats", "seed", "controllers"}


@dataclass(frozen=True)
class Arm:
    name: str
    scenario: Scenario
    controllers: Sequence[str]


def split_together(name: str | Path) -> list[str]:
    """ "adaptive+planner" is two controllers on one twin."""
    return [str(name)] if Path(name).exists() else re.split(r"(?<!\de)\+(?!d?C\d)", str(name))


def is_file(variant: Variant) -> bool:
    """Or a bundled scenario, as against overrides."""
    return not isinstance(variant, Mapping) and ("=" not in str(variant) or str(variant).endswith(".toml"))


def idle_keys(controllers: Sequence[object]) -> dict[str, str]:
    """The scenario keys that cannot act in a study with these --controller, and why."""
    return NO_LOGS | ({"controllers": "--controller takes their place"} if controllers else {})


def make_arms(
    scenario: ScenarioSource,
    controllers: Sequence[str | Path],
    variants: Sequence[Variant],
    load: Callable[[ScenarioSource], Scenario],
) -> list[Arm]:
    """`load` adds what the command gives to every arm."""
    scenarios = [("as is", base := load(scenario))]
    for variant in variants:
        if is_file(variant):
            scenarios.append((str(variant), load(variant)))
            continue
        changes = parse_overrides(variant if isinstance(variant, Mapping) else _SEPARATOR.split(str(variant)))
        refuse_keys(changes, idle_keys(controllers) | {"seed": "all arms run on the same seeds"}, "--variant")
        scenarios.append(("; ".join(f"{k}={v}" for k, v in changes.items()), load_scenario(base, changes)))
    arms: list[Arm] = []
    for label, own in scenarios:
        for controller in controllers or [None]:  # type: ignore[list-item]
            parts = [label] * bool(variants) + [str(controller)] * (len(controllers) > 1 or not variants)
            name = ", ".join(parts)
            while name in (arm.name for arm in arms):
                name += " (again)"
            arms.append(Arm(name, own, split_together(controller) if controller else own_controllers(own)))
    if len(arms) < 2:
        raise InputError("There is nothing to compare. Give two of --controller, or a --variant.")
    return arms


def keys_of(arm: Arm) -> dict[str, str]:
    """All that an arm's results depend on, as text by dotted key."""
    raw = arm.scenario.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=_UNLISTED)
    flat = {
        k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in flattened(raw).items()
    }
    return flat | {"controllers": "+".join(arm.controllers) or NOT_SET}


def what_differs(arms: Sequence[Arm]) -> pd.DataFrame:
    """A row for each key in which an arm is not as the first, whether or not it was named."""
    first, rows = keys_of(arms[0]), []
    for arm in arms[1:]:
        own = keys_of(arm)
        pairs = {key: (first.get(key, NOT_SET), own.get(key, NOT_SET)) for key in first | own}
        rows += [(arm.name, key, old, new) for key, (old, new) in pairs.items() if old != new]
    return pd.DataFrame(rows, columns=["arm", "key", "first", "value"])


def describe_differences(table: pd.DataFrame, names: Sequence[str]) -> list[Any]:
    """`what_differs` for a report or the console, with a sentence for each arm that has no row in it."""
    same = [
        f'"{name}" differs from "{names[0]}" in nothing.'
        for name in names[1:]
        if name not in set(table["arm"])
    ]
    return [*([table] if len(table) else []), *same]


class Varied:
    """The values that each key takes over many arms, of which it keeps none."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, None]] = {}
        self._any = False

    def add(self, arm: Arm) -> None:
        own = keys_of(arm)
        for key in self._values | own:
            self._values.setdefault(key, {NOT_SET: None} if self._any else {})[own.get(key, NOT_SET)] = None
        self._any = True

    def what_differs(self) -> dict[str, list[str]]:
        return {key: list(values) for key, values in self._values.items() if len(values) > 1}
