"""The folder that holds a trained controller, and the network that acts from it without PyTorch."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from celltwin.data.errors import InputError

FORMAT, VERSION = "celltwin-policy", 1
DESCRIPTION, WEIGHTS, CHECKPOINT = "policy.json", "weights.safetensors", "checkpoint.safetensors"

Array = NDArray[Any]


def forward(layers: Sequence[Array], x: Array, activation: Callable[[Array], Array] = np.tanh) -> Array:
    """A perceptron with a linear last layer. `layers` alternates weight[..., in, out] and bias[..., out]."""
    for index in range(0, len(layers), 2):
        x = (activation(x) if index else x) @ layers[index] + layers[index + 1]
    return x


def replace_file(path: Path, content: bytes) -> None:
    """Write `path` so that a kill or a full disk leaves the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def pack(tensors: Mapping[str, Array], metadata: dict[str, str] | None = None) -> bytes:
    """Arrays as a safetensors file, which would scramble those that are not in C order."""
    return save({name: np.asarray(array, order="C") for name, array in tensors.items()}, metadata)


def write_trained(
    folder: Path, controller: str, description: Mapping[str, Any], tensors: Mapping[str, Array]
) -> None:
    """Store weights for the controller named `controller`. The description, written last, marks it done."""
    (folder / DESCRIPTION).unlink(missing_ok=True)
    replace_file(folder / WEIGHTS, pack(tensors))
    whole = {"format": FORMAT, "version": VERSION, "controller": controller, **description}
    replace_file(folder / DESCRIPTION, (json.dumps(whole, indent=1) + "\n").encode())


def read_description(folder: Path) -> dict[str, Any]:
    """What a trained folder says of itself."""
    path = folder / DESCRIPTION
    if not path.is_file():
        if (folder / CHECKPOINT).is_file():
            raise InputError(f"{folder}: training has not finished. Repeat its command to resume it")
        raise InputError(f"{folder} has no {DESCRIPTION}. Give a folder that `celltwin train` wrote")
    try:
        description = json.loads(path.read_bytes())
    except (ValueError, OSError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy the folder again, or train again") from None
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise InputError(f"{path} is not a celltwin policy. Give a folder that `celltwin train` wrote")
    if description.get("version") != VERSION:
        raise InputError(
            f"{path} has version {description.get('version')}, and this celltwin reads version {VERSION}. "
            "Upgrade celltwin"
        )
    if not isinstance(description.get("controller"), str):
        raise InputError(f"{path} names no controller. Copy the folder again, or train again")
    return description


def read_trained(folder: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """The description and the arrays of a trained folder."""
    description = read_description(folder)
    try:
        return description, load((folder / WEIGHTS).read_bytes())
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"{folder / WEIGHTS} is missing or damaged ({error}). Copy the folder again, or train again"
        ) from None
