"""UEs, cells and eNBs by name, for users' own SimPy processes. They hold no state."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import simpy

from celltwin.twin.kernels import state
from celltwin.twin.layout import find_name

if TYPE_CHECKING:
    from celltwin.twin.engine import Twin

View = TypeVar("View")


class Directory(Generic[View]):
    """Views by name or by number. Iterating gives the views."""

    def __init__(self, kind: str, names: Sequence[str], view: Callable[[int], View]) -> None:
        self.names, self._kind, self._view = names, kind, view
        self._index = {name: index for index, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[View]:
        return map(self._view, range(len(self)))

    def __contains__(self, item: object) -> bool:
        name = item.name if isinstance(item, _View) else item
        return name in self._index or str(name).casefold() in map(str.casefold, self.names)

    def __getitem__(self, key: str | int) -> View:
        if isinstance(key, str):
            return self._view(
                self._index[key if key in self._index else find_name(key, self.names, self._kind)]
            )
        return self._view(range(len(self))[key])


@dataclass(frozen=True)
class UeEvent:
    """The value of an awaited event."""

    time_ms: int
    detail: str
    """The new RRC state, or the cause of a handover, reselection or failure."""
    cell: str
    target: str | None
    duration_ms: int | None
    """Of a download, from its request."""

    @classmethod
    def of(cls, twin: "Twin", entry: Any) -> "UeEvent":
        names, time_ms = twin.layout.cell_names, int(entry["time_ms"])
        target = names[entry["target"]] if entry["target"] >= 0 else None
        duration_ms = time_ms - int(entry["since_ms"]) if entry["kind"] == state.DOWNLOAD else None
        return cls(time_ms, state.DETAILS[entry["detail"]], names[entry["cell"]], target, duration_ms)


@dataclass(frozen=True, slots=True)
class _View:
    twin: "Twin"
    index: int

    @property
    def name(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class Ue(_View):
    __slots__ = ()

    @property
    def name(self) -> str:
        return self.twin.static.ue_names[self.index]

    @property
    def group(self) -> str:
        return self.twin.static.population.group_names[self.twin.memory["ue"]["group"][self.index]]

    @property
    def rrc_state(self) -> str:
        """`no_service`, `idle`, `inactive` (connected, with nothing to fetch) or `active`."""
        return state.DETAILS[self.twin.memory["ue"]["booked_rrc"][self.index]]

    @property
    def cell(self) -> "Cell | None":
        """The cell that serves it, or on which it camps."""
        served = self.rrc_state != "no_service"
        return Cell(self.twin, int(self.twin.memory["ue"]["cell"][self.index])) if served else None

    @property
    def secondary_cells(self) -> list["Cell"]:
        """Those that it has been given, active or not."""
        return [Cell(self.twin, c) for c in self.twin.secondary_cells().get(self.index, ())]

    def _reading(self, name: str) -> Any:
        return self.twin.ue_readings(np.array([self.index]))[name].item()

    @property
    def position_m(self) -> tuple[float, float]:
        return self._reading("x_m"), self._reading("y_m")

    @property
    def rsrp_dbm(self) -> float:
        return self._reading("rsrp_dbm")

    @property
    def sinr_db(self) -> float:
        """With every other cell at full load, and before fading."""
        return self._reading("sinr_db")

    @property
    def delivered_bytes(self) -> float:
        return self._reading("delivered_bits") / 8

    def download(self, size_bytes: float) -> simpy.Event:
        """Starts a download. The event fires when its last bit arrives."""
        return self.twin.download(self.index, size_bytes)

    def rrc_change(self) -> simpy.Event:
        return self.twin.wait_for(self.index, state.RRC)

    def handover(self) -> simpy.Event:
        """Fires when its next handover completes."""
        return self.twin.wait_for(self.index, state.HANDOVER)

    def reselection(self) -> simpy.Event:
        return self.twin.wait_for(self.index, state.RESELECTION)

    def link_failure(self) -> simpy.Event:
        return self.twin.wait_for(self.index, state.LINK_FAILURE)

    def hand_over(self, cell: "Cell | str") -> bool:
        """Orders a handover, and returns whether it began."""
        return self.twin.hand_over(
            self.index, (self.twin.cells[cell] if isinstance(cell, str) else cell).index
        )


class Cell(_View):
    __slots__ = ()  # So `cell.tilt_deg = 3` fails, and does not pass for `set`.

    @property
    def name(self) -> str:
        return self.twin.layout.cell_names[self.index]

    @property
    def carrier(self) -> str:
        return self.twin.layout.plans[self.index].band.name

    @property
    def enb(self) -> "Enb":
        return Enb(self.twin, int(self.twin.layout.site[self.index]))

    @property
    def ues(self) -> list[Ue]:
        """Those connected to it."""
        return [Ue(self.twin, int(u)) for u in self.twin.connected_ues(np.array([self.index]))]

    @property
    def settings(self) -> dict[str, float]:
        """A copy. `set` changes them."""
        settings_vector = self.twin.settings_vector(np.array([self.index]), self.twin.resolved.settings)
        return dict(zip(settings_vector.settings, settings_vector.read().tolist(), strict=True))

    def set(self, **settings: float) -> None:
        self.twin.set(self.name, settings)


class Enb(_View):
    __slots__ = ()

    @property
    def name(self) -> str:
        return self.twin.layout.site_names[self.index]

    @property
    def position_m(self) -> tuple[float, float]:
        place_m = complex(self.twin.layout.site_m[self.index])
        return place_m.real, place_m.imag

    @property
    def cells(self) -> list[Cell]:
        return [Cell(self.twin, int(c)) for c in np.flatnonzero(self.twin.layout.site == self.index)]
