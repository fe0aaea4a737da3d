"""The processes of an MPI job. All run the same program, and all get every result."""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NoReturn

import numpy as np

from neurochip.model.arrays import Array
from neurochip.model.errors import NeurochipError, installing

_LAUNCHERS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


class Ranks:
    """One process alone, if there is no communicator."""

    def __init__(self, communicator: Any = None) -> None:
        self.communicator = communicator
        self.rank: int = communicator.rank if communicator else 0
        self.size: int = communicator.size if communicator else 1

    def summed(self, array: Array) -> Array:
        if self.size == 1:
            return array
        total = np.empty(array.shape, array.dtype)
        self.communicator.Allreduce(np.ascontiguousarray(array), total)
        return total

    def least(self, number: int) -> int:
        return number if self.size == 1 else min(self.communicator.allgather(number))

    def gathered(self, value: Any) -> list[Any]:
        """Each rank's value, in order."""
        return [value] if self.size == 1 else self.communicator.allgather(value)


@cache
def world() -> Ranks:
    launched = any(os.environ.get(name, "1") != "1" for name in _LAUNCHERS)
    if not launched or os.environ.get("NEUROCHIP_MPI") == "0":
        return Ranks()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        remedy = f"{installing('mpi')}, and install an MPI library such as MPICH."
        raise NeurochipError("cannot run under MPI", f"{error}.", remedy) from error
    sys.excepthook = lambda _, error, __: end_job("".join(traceback.format_exception(error)), 1)
    return Ranks(MPI.COMM_WORLD.Dup())


@contextmanager
def apart() -> Iterator[Ranks]:
    """Within this each rank is a world of its own, and simulates alone. It gives the whole job."""
    ranks = world()
    job = Ranks(ranks.communicator)
    vars(ranks).update(vars(Ranks()))
    try:
        yield job
    finally:
        vars(ranks).update(vars(job))


def end_job(message: str, status: int) -> NoReturn:
    """Say why and exit, ending any other ranks, which would wait for this one for ever."""
    ranks = world() if world.cache_info().currsize else Ranks()
    if ranks.rank:
        time.sleep(2)  # so that a fault which all ranks share is reported once, by the first
        message = f"rank {ranks.rank}: {message}"
    print(message, file=sys.stderr, flush=True)
    if ranks.size > 1:
        time.sleep(0.2)  # for the launcher to pass the message on
        ranks.communicator.Abort(status)
    raise SystemExit(status)
