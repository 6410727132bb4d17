"""The model's own calendar: a tournament tree with a leaf for each timer.

A node holds a time and a timer's number in one integer, so timers of one millisecond always fire in the
same order: the review of loads and sleep, the cells, each UE's, then the secondary links'.
"""

from celltwin.twin.kernels.compiler import inline, kernel
from celltwin.twin.kernels.state import NEVER, Net

NUMBER_BITS = 22
REVIEW = 0
FILE, ARRIVAL, PROCEDURE, MEASURE = range(4)
PER_UE = 4
UNSET = NEVER << NUMBER_BITS


def leaves(cells: int, ues: int, secondaries: int) -> int:
    return 1 << (cells + PER_UE * ues + secondaries).bit_length()


@kernel
def arm(net: Net, number: int, time_ms: int) -> None:
    """Sets a timer, in place of its earlier time. NEVER cancels it."""
    node = net.config.timer_leaves + number
    earliest = min(time_ms, NEVER) << NUMBER_BITS | number
    while node > 1:
        net.timer[node] = earliest
        earliest = min(earliest, net.timer[node ^ 1])
        node >>= 1
    net.timer[1] = earliest


@inline
def runner_up(net: Net, number: int) -> int:
    """The timer that is due next after this one, the earliest."""
    node, earliest = net.config.timer_leaves + number, UNSET
    while node > 1:
        earliest, node = min(earliest, net.timer[node ^ 1]), node >> 1
    return earliest & (2**NUMBER_BITS - 1)


@inline
def arm_cell(net: Net, c: int, time_ms: int) -> None:
    arm(net, 1 + c, time_ms)


@inline
def arm_ue(net: Net, u: int, timer: int, time_ms: int) -> None:
    arm(net, 1 + net.config.cells + PER_UE * u + timer, time_ms)


@inline
def arm_link(net: Net, at: int, time_ms: int) -> None:
    """The secondary links' rows follow the UEs' primary ones."""
    arm(net, 1 + net.config.cells + (PER_UE - 1) * net.config.ues + at, time_ms)


@inline
def due_ms(net: Net, u: int, timer: int) -> int:
    return net.timer[net.config.timer_leaves + 1 + net.config.cells + PER_UE * u + timer] >> NUMBER_BITS


@inline
def review_due_ms(net: Net) -> int:
    return net.timer[net.config.timer_leaves + REVIEW] >> NUMBER_BITS


@inline
def cell_due_ms(net: Net, c: int) -> int:
    return net.timer[net.config.timer_leaves + 1 + c] >> NUMBER_BITS
