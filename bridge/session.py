"""A twin in lock-step with its controllers, whatever carries their messages."""

import itertools
import math
from collections import Counter
from typing import Any, Protocol

import numpy as np

from celltwin.bridge.arguments import checked_seed
from celltwin.bridge.link import Observation
from celltwin.bridge.protocol import MOST_SNAPSHOT_BYTES, MOST_SNAPSHOTS, OBSERVER, SEEDS, Hello
from celltwin.bridge.seat import Order, Seat
from celltwin.data.errors import InputError, nearest_choice
from celltwin.twin.engine import Twin
from celltwin.twin.snapshot import Snapshot


class Onlooker(Protocol):
    """Keeps the results of an episode."""

    due_ms: int

    def begin(self) -> None:
        """The twin has been reset."""

    def look(self, may_write: bool) -> None:
        """Called at `due_ms`. While a controller could still go back, nothing may be written."""

    def note(self, order: Order) -> None:
        """An action has taken effect."""

    def mark(self) -> Any: ...

    def rewind(self, mark: Any) -> None: ...


class Session:
    def __init__(self, twin: Twin) -> None:
        self.twin = twin
        self.onlooker: Onlooker | None = None
        self.seats: list[Seat] = []
        self.unattended_periods: Counter[str] = Counter()
        """By role, the periods that passed after its controller was lost."""
        self._orders: list[tuple[int, Order]] = []
        self._kept: dict[int, tuple[Snapshot, tuple[Any, ...]]] = {}
        self._numbers = itertools.count(1)

    @property
    def controllers(self) -> list[Seat]:
        return [seat for seat in self.seats if not seat.observer and not seat.lost]

    @property
    def over(self) -> bool:
        return self.twin.now >= self.twin.duration_ms

    @property
    def can_go_back(self) -> bool:
        return bool(self._kept)

    def claim(self, hello: Hello) -> Seat:
        roles, taken = self.twin.blueprint.roles, {seat.role for seat in self.seats}
        role = hello.role or next((name for name in roles if name not in taken), next(iter(roles)))
        if role not in roles and role != OBSERVER:
            choices = nearest_choice(role, [*roles, OBSERVER])
            raise InputError(f"The scenario has no role {role!r}, which {hello.name} asks for. {choices}")
        seat = Seat(self.twin, role, hello)
        for other in [] if seat.observer else self.controllers:
            cells = np.intersect1d(seat.cells, other.cells)
            if cells.size and (
                shared := [name for name in seat.knobs.settings if name in other.knobs.settings]
            ):
                raise InputError(
                    f"{seat.name} cannot claim {shared[0]} of {self.twin.layout.cell_names[cells[0]]}: "
                    f"{other.name} holds it. To set two controllers side by side, use celltwin compare."
                )
        self.seats = sorted([*self.seats, seat], key=lambda seat: seat.rank)
        return seat

    def lose(self, seat: Seat) -> None:
        """Goes on without the seat's controller, as its role says."""
        seat.lost = True
        answered = any(order.seat is seat and order.step == seat.step - 1 for _, order in self._orders)
        self.unattended_periods[seat.role] += not answered and seat.latest.time_ms >= self.twin.clock_ms
        if seat.rules.on_loss == "fallback":
            self.place(seat.order(seat.own_settings(), None))

    def place(self, order: Order) -> None:
        self._orders.append((order.asked_ms + self.twin.simulated_ms(order.seat.rules.delay_ms), order))
        if len(self._orders) > 1:
            self._orders.sort(key=lambda entry: (entry[0], entry[1].seat.rank))

    def advance(self, until_ms: float = math.inf) -> list[tuple[Seat, Observation]]:
        """Runs until some seats are due, and observes for them. It returns none at `until_ms` or the end."""
        twin, orders, onlooker = self.twin, self._orders, self.onlooker
        until_ms = min(until_ms, twin.duration_ms)
        while True:
            now_ms = twin.now
            while orders and orders[0][0] <= now_ms:
                order = orders.pop(0)[1]
                order.seat.carry_out(order)
                if onlooker:
                    onlooker.note(order)
            due, next_ms = [], until_ms
            for seat in self.seats:
                if seat.due_ms <= now_ms:
                    observation = seat.observe()
                    if seat.lost:
                        self.unattended_periods[seat.role] += not observation.last
                    else:
                        due.append((seat, observation))
                next_ms = min(next_ms, seat.due_ms)
            if due or now_ms >= until_ms:
                return due
            next_ms = min(next_ms, orders[0][0]) if orders else next_ms
            twin.advance(int(min(next_ms, onlooker.due_ms) if onlooker else next_ms))
            if onlooker and onlooker.due_ms <= twin.now:
                onlooker.look(not self._kept)

    def reset(self, seed: int | None = None) -> None:
        self.twin.reset((self.twin.seed + 1) % SEEDS if seed is None else checked_seed(seed))
        self.seats = [seat for seat in self.seats if not seat.lost]
        self._orders.clear()
        self._kept.clear()
        self.unattended_periods.clear()
        for seat in self.seats:
            seat.restart()
        if self.onlooker:
            self.onlooker.begin()

    def require_alone(self, seat: Seat, request: str) -> None:
        if [other for other in self.seats if not other.observer] != [seat]:
            raise InputError(
                f"{request} needs the twin's only controller, since it would move the others in time."
            )

    def snapshot(self, seat: Seat) -> int:
        self.require_alone(seat, "snapshot")
        state = self.twin.snapshot()
        if len(self._kept) >= MOST_SNAPSHOTS or len(self._kept) * state.size_bytes > MOST_SNAPSHOT_BYTES:
            raise InputError(
                f"The twin keeps at most {MOST_SNAPSHOTS} snapshots "
                f"and {MOST_SNAPSHOT_BYTES / 1e9:g} GB. Forget one."
            )
        mark = self.onlooker.mark() if self.onlooker else None
        number = next(self._numbers)
        self._kept[number] = (
            state,
            (list(self._orders), mark, seat.step, seat.due_ms, seat.meter.mark, seat.latest),
        )
        return number

    def restore(self, seat: Seat, number: int) -> Observation:
        self.require_alone(seat, "restore")
        state, rest = self._find(number)
        self.twin.restore(state)
        for other in self.seats:
            other.restart()
        self._orders[:], mark, seat.step, seat.due_ms, seat.meter.mark, seat.latest = rest
        if self.onlooker:
            self.onlooker.rewind(mark)
        return seat.latest

    def forget(self, number: int) -> None:
        self._find(number)
        del self._kept[number]

    def _find(self, number: int) -> tuple[Snapshot, tuple[Any, ...]]:
        if number not in self._kept:
            raise InputError(f"There is no snapshot {number}. A reset forgets them all.")
        return self._kept[number]
