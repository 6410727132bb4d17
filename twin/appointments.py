"""The twin's own events on SimPy's calendar, and their order within a millisecond."""

from collections.abc import Callable
from typing import Any

import simpy

COUNT, ACT, OBSERVE = 2, 3, 4
"""SimPy priorities, after its own two, which users' processes and scheduled changes have.

Counter periods end, then actions take effect, and then controllers observe. An answer without a delay is an
ACT in the same millisecond.
"""
AFTERWARDS = 10
"""Added to the priority of a process that one of those wakes, so that it cannot come between them."""


class Appointment(simpy.Event):
    """Calls `call(*arguments)`. Unlike a process it is plain data, so it can be booked again."""

    _ok, _value = True, None

    def __init__(
        self,
        env: simpy.Environment,
        at_ms: int,
        stage: int,
        call: Callable[..., object],
        arguments: tuple[Any, ...],
        rank: Any,
    ) -> None:
        # As simpy.Timeout does, this spares a control step the call of Event.__init__.
        self.env, self.callbacks = env, [_keep]
        self.at_ms, self.stage, self.call, self.arguments, self.rank = at_ms, stage, call, arguments, rank


def _keep(appointment: Any) -> None:
    appointment.env.round_ms = appointment.at_ms
    appointment.call(*appointment.arguments)
