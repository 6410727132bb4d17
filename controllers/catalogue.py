"""Finds a controller by its name: a shipped one, a trained folder, file.py:Class or an actions.parquet."""

import inspect
import json
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from celltwin.bridge.controller import Controller
from celltwin.common.errors import InputError, nearest_choice
from celltwin.controllers.user_code import users_object

PRETRAINED = Path(__file__).with_name("pretrained")
_CLASSES = {
    "none": "fixed:Nothing",
    "rule": "balancing.rules:Rule",
    "adaptive": "balancing.rules:Adaptive",
    "mlb": "balancing.rules:Mlb",
    "sleep": "sleep:Sleep",
    "at-once": "hvft.live:AtOnce",
    "night": "hvft.live:Night",
    "heuristic": "hvft.live:heuristic",
    "mpc": "hvft.live:mpc",
}
_TRAINED_CLASSES = {
    "constant": "fixed:tuned",
    "sleep": "sleep:tuned",
    "learned": "balancing.learned:Learned",
    "ddpg": "hvft.live:Ddpg",
    "planner": "hvft.live:fitted",
}


def shipped() -> list[str]:
    return list(
        dict.fromkeys([*_CLASSES, *sorted(path.parent.name for path in PRETRAINED.glob("*/policy.json"))])
    )


def split_options(name: str) -> tuple[str, dict[str, Any]]:
    """ "planner,alpha=4" is the planner with an option. A value is JSON, numbers with commas, or text."""
    base, *pairs = [name] if Path(name).exists() else re.split(r",\s*(?=\w+=)", name)
    options = {}
    for key, _, text in (pair.partition("=") for pair in pairs):
        if key in options:
            raise InputError(f"{name}: the option {key} is given twice.")
        try:
            options[key] = json.loads(f"[{text}]" if "," in text and text[0] not in "[{" else text)
        except ValueError:
            options[key] = text
    return base, options


def file_of(name: str) -> Path | None:
    """The file or folder that a controller's name points to, unless it is shipped."""
    return None if split_options(name)[0].lower() in shipped() else Path(name.removesuffix(suffix_of(name)))


def suffix_of(name: str) -> str:
    """What follows the path in a name: the class and the options."""
    return name.removeprefix(re.sub(r"(?<=\.py):\w*$", "", split_options(name)[0]))


def make_controllers(name: str) -> list[Controller]:
    """One controller, or for recorded actions, one for each that took part."""
    base, options = split_options(name)
    path = file_of(name)
    if path is None and base.lower() in _CLASSES:
        return [_built(_class(_CLASSES[base.lower()]), name, **options)]
    path = path or PRETRAINED / base.lower()
    if not path.exists():
        raise InputError(f"{base}: no such controller, folder or file. {nearest_choice(base, shipped())}")
    if path.suffix == ".parquet":
        if options:
            raise InputError(f"{name}: recorded actions take no options.")
        return _class("replay:replays")(path)
    if path.suffix == ".py" and path.is_file():
        return [_built(users_object(base, Controller), name, **options)]
    from celltwin.controllers.trained import read_description

    kind = read_description(path)["controller"]
    if kind not in _TRAINED_CLASSES:
        raise InputError(f"{path} holds a {kind!r} controller, which this celltwin lacks. Upgrade celltwin.")
    if "folder" in options:
        raise InputError(f"{name}: folder is no option. Give the folder itself as the controller.")
    return [_built(_class(_TRAINED_CLASSES[kind]), name, folder=path, **options)]


def _class(place: str) -> Any:
    module, _, name = place.partition(":")
    return getattr(import_module(f"celltwin.controllers.{module}"), name)


def _built(kind: Any, name: str, /, **options: Any) -> Controller:
    signature = inspect.signature(kind)
    try:
        signature.bind(**options)
    except TypeError as error:
        known = ", ".join(key for key in signature.parameters if key != "folder") or "none"
        raise InputError(f"{name}: {error}. Its options are: {known}.") from None
    for key, value in options.items():
        usual = getattr(signature.parameters.get(key), "default", None)
        if isinstance(usual, int | float) and not isinstance(value, int | float):
            raise InputError(f"{name}: {key} must be a number, not {value!r}.")
    return kind(**options)
