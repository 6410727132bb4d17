"""The twin's own events on SimPy's calendar, and their order within a millisecond."""

from collections.abc import Callable
from typing import Any, NamedTuple

import simpy

COUNT, ACT, OBSERVE = 2, 3, 4
"""SimPy priorities, after its own two, which users' processes and scheduled changes have.

Counter periods end, then actions take effect, and then controllers observe. An answer without a delay is an
ACT in the same millisecond.
"""
AFTERWARDS = 10
"""Added to the priority of a process that one of those wakes, so that it cannot come between them."""


class Appointment(NamedTuple):
    """Calls `call(*arguments)`. Unlike a process it is plain data, so it can be booked again."""

    at_ms: int
    stage: int
    call: Callable[..., object]
    arguments: tuple[Any, ...]
    rank: Any


def _keep(event: Any) -> None:
    event.env.round_ms, _, call, arguments, _ = event.fields
    call(*arguments)


class Booking(simpy.Event):
    """An appointment on the calendar. It is lean, since each control step makes two."""

    _ok, _value = True, None
    callbacks: Any = (_keep,)

    def __init__(self, env: simpy.Environment, fields: tuple[Any, ...]) -> None:
        self.env, self.fields = env, fields
