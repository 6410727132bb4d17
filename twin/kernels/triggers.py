"""Measurement events A1 to A5 and their time-to-trigger (TS 36.331, 5.5.4)."""

from celltwin.twin.kernels.compiler import inline
from celltwin.twin.kernels.state import A1, A2, A3, A4, NEVER, Record


@inline
def margin_db(
    event: int, serving_dbm: float, neighbour_dbm: float, threshold1: float, threshold2: float
) -> float:
    """An event is entered above a margin of +hysteresis, and left below -hysteresis.

    For A3, `threshold1` is the offset. Only A5 has a second threshold.
    """
    if event == A1:
        return serving_dbm - threshold1
    if event == A2:
        return threshold1 - serving_dbm
    if event == A3:
        return neighbour_dbm - serving_dbm - threshold1
    if event == A4:
        return neighbour_dbm - threshold1
    return min(threshold1 - serving_dbm, neighbour_dbm - threshold2)


@inline
def would_flip(trigger: Record, margin_db: float, hysteresis_db: float) -> bool:
    return (-margin_db if trigger.on else margin_db) > hysteresis_db


@inline
def step(trigger: Record, margin_db: float, hysteresis_db: float, wait_ms: int, now_ms: int) -> None:
    """Call at each measurement and at `trigger.due_ms`. It flips `trigger.on` when the wait is over."""
    if not would_flip(trigger, margin_db, hysteresis_db):
        trigger.due_ms = NEVER
    elif trigger.due_ms == NEVER:
        trigger.due_ms = now_ms + wait_ms
    if trigger.due_ms <= now_ms:
        trigger.on, trigger.due_ms = not trigger.on, NEVER


@inline
def clear(trigger: Record) -> None:
    trigger.on, trigger.due_ms = False, NEVER


@inline
def aim(trigger: Record, target: int) -> None:
    """The wait starts again for another target."""
    if target != trigger.target:
        trigger.target = target
        clear(trigger)
