"""Work that other threads do while its earlier results are used."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar
from weakref import WeakValueDictionary

from neurochip.support.mpi import world

Item = TypeVar("Item")
_MOST_PROCESSORS = 16
# Each holds a result or two, and the one thread that takes those keeps no more busy.
_MOST_HELPERS, _HELPER = 4, "neurochip helper"
# All streams of a process share one, which ends with the last. A forked one inherits no threads.
_POOLS: WeakValueDictionary[int, ThreadPoolExecutor] = WeakValueDictionary()


def processors() -> int:
    """This process's share of them."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min((usable or 1) // world().on_machine or 1, _MOST_PROCESSORS)


def ahead(jobs: Iterable[Callable[[], Item]]) -> Iterator[Item]:
    """Their results, in order. A job does any jobs of its own by itself."""
    jobs, helpers = iter(jobs), min(processors(), _MOST_HELPERS)
    helping = threading.current_thread().name.startswith(_HELPER)
    if len(first := [*islice(jobs, 2)]) < 2 or helpers < 2 or helping:
        yield from (job() for job in chain(first, jobs))
        return
    pool, started = (
        _POOLS.setdefault(os.getpid(), ThreadPoolExecutor(helpers, _HELPER)),
        deque[Future[Item]](),
    )
    for job in chain((first.pop(0) for _ in range(2)), jobs):
        started.append(pool.submit(job))
        if len(started) > helpers:
            yield started.popleft().result()
    while started:
        yield started.popleft().result()
