"""Spreads work that releases the GIL over the cores."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 8  # Each holds its own arrays, and they take turns at the Python in between.


def thread_count() -> int:
    """OMP_NUM_THREADS, which studies set to 1 in their workers, or else one for each core."""
    # Any other thread is one of many already, as in a vector environment or a Dask worker.
    if threading.current_thread() is not threading.main_thread():
        return 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(int(asked) if asked.isdecimal() and int(asked) else cores, _MOST_THREADS)


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The results in the items' order. No call may write what another reads or writes."""
    if (threads := min(thread_count(), len(items))) <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
