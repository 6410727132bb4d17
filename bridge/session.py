"""A twin in lock-step with its controllers, whatever carries their messages."""

import itertools
import math
from collections import Counter
from typing import Any, Protocol

import numpy as np

from celltwin.bridge.arguments import checked_seed
from celltwin.bridge.link import Observation
from celltwin.bridge.protocol import MOST_SNAPSHOT_BYTES, MOST_SNAPSHOTS, OBSERVER, SEEDS, SLEEP, Hello
from celltwin.bridge.seat import Order, Seat
from celltwin.common.errors import InputError, nearest_choice
from celltwin.twin.appointments import ACT, OBSERVE
from celltwin.twin.engine import Twin
from celltwin.twin.snapshot import Snapshot


class SessionRecorder(Protocol):
    """Keeps the results of an episode. It books its own periods on the twin's calendar."""

    def begin(self) -> None:
        """The twin has been reset."""

    def note(self, order: Order) -> None:
        """An action has taken effect."""

    def mark(self) -> Any: ...

    def rewind(self, mark: Any) -> None: ...


class Session:
    def __init__(self, twin: Twin) -> None:
        self.twin = twin
        self.recorder: SessionRecorder | None = None
        self.seats: list[Seat] = []
        self.unattended_periods: Counter[str] = Counter()
        """By role, the periods that passed after its controller was lost."""
        self._due: list[Seat] = []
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
        roles, taken = self.twin.resolved.roles, {seat.role for seat in self.seats}
        role = hello.role or next((name for name in roles if name not in taken), next(iter(roles)))
        if role not in (*roles, OBSERVER, SLEEP):
            choices = nearest_choice(role, [*roles, OBSERVER, SLEEP])
            raise InputError(f"The scenario has no role {role!r}, which {hello.name} asks for. {choices}")
        seat = Seat(self.twin, role, hello)
        for other in [] if seat.observer else self.controllers:
            cells = np.intersect1d(seat.cells, other.cells)
            if cells.size and (
                shared := [
                    name for name in seat.settings_vector.settings if name in other.settings_vector.settings
                ]
            ):
                raise InputError(
                    f"{seat.name} cannot claim {shared[0]} of {self.twin.layout.cell_names[cells[0]]}: "
                    f"{other.name} holds it. To set two controllers side by side, use celltwin compare."
                )
        self.seats = sorted([*self.seats, seat], key=lambda seat: seat.rank)
        self._book(seat)
        return seat

    def _book(self, seat: Seat) -> None:
        self.twin.book(seat.period_end_ms(), OBSERVE, self._due.append, seat)

    def lose(self, seat: Seat) -> None:
        """Goes on without the seat's controller, as its role says."""
        seat.lost = True
        orders = (one.arguments[0] for one in self.twin.appointments() if one.stage == ACT)
        answered = any(order.seat is seat and order.step == seat.step - 1 for order in orders)
        self.unattended_periods[seat.role] += not answered and seat.latest.time_ms >= self.twin.clock_ms
        if seat.rules.on_loss == "fallback":
            self.place(seat.order(seat.own_settings(), None))

    def place(self, order: Order) -> None:
        twin, seat = self.twin, order.seat
        at_ms = order.asked_ms + twin.simulated_ms(seat.rules.delay_ms)
        twin.book(at_ms, ACT, self._carry_out, order, rank=seat.rank)

    def _carry_out(self, order: Order) -> None:
        order.seat.carry_out(order)
        if self.recorder:
            self.recorder.note(order)

    def advance(self, until_ms: float = math.inf) -> list[tuple[Seat, Observation]]:
        """Runs until some seats are due, and observes for them. It returns none at `until_ms` or the end."""
        twin, due = self.twin, self._due
        seen: list[tuple[Seat, Observation]] = []
        until_ms = int(until_ms) if until_ms < twin.duration_ms else twin.duration_ms
        while not seen:
            twin.advance(until_ms, due)
            if not due:
                break
            for seat in self.seats:  # One that has left is no longer among them.
                if seat in due:
                    observation = seat.observe()
                    if not observation.last:
                        self._book(seat)
                    if seat.lost:
                        self.unattended_periods[seat.role] += not observation.last
                    else:
                        seen.append((seat, observation))
            due.clear()
        return seen

    def reset(self, seed: int | None = None) -> None:
        self.twin.reset((self.twin.seed + 1) % SEEDS if seed is None else checked_seed(seed), booked=())
        self.seats = [seat for seat in self.seats if not seat.lost]
        self._kept.clear()
        self.unattended_periods.clear()
        self._due.clear()
        for seat in self.seats:
            seat.restart()
            self._book(seat)
        if self.recorder:
            self.recorder.begin()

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
        mark = self.recorder.mark() if self.recorder else None
        number = next(self._numbers)
        # Observers come and go, so the seats' own appointments are made anew.
        booked = [one for one in self.twin.appointments() if one.stage != OBSERVE]
        self._kept[number] = state, (booked, mark, seat.step, seat.meter.mark, seat.latest)
        return number

    def restore(self, seat: Seat, number: int) -> Observation:
        self.require_alone(seat, "restore")
        state, (booked, mark, *own) = self._find(number)
        self.twin.restore(state, booked)
        for other in self.seats:
            other.restart()
        seat.step, seat.meter.mark, seat.latest = own
        for other in self.seats:
            self._book(other)
        if self.recorder:
            self.recorder.rewind(mark)
        return seat.latest

    def forget(self, number: int) -> None:
        self._find(number)
        del self._kept[number]

    def _find(self, number: int) -> tuple[Snapshot, tuple[Any, ...]]:
        if number not in self._kept:
            raise InputError(f"There is no snapshot {number}. A reset forgets them all.")
        return self._kept[number]
