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

from neurochip.support.arrays import Array
from neurochip.support.errors import NeurochipError, installing

# What launchers tell a process. Some give only its rank, and MPI must be asked for the size.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_RANKS = ("PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID")
_APART = "set NEUROCHIP_MPI=0 to run the ranks apart."
# Before MPI 4, a message holds fewer than 2^31 items.
_MOST_ITEMS = 1 << 30


class Ranks:
    """One process alone, if there is no communicator."""

    def __init__(self, communicator: Any = None, on_machine: int = 1) -> None:
        self.communicator = communicator
        self.rank: int = communicator.rank if communicator else 0
        self.size: int = communicator.size if communicator else 1
        # How many of them share this machine's processors.
        self.on_machine = on_machine

    def summed(self, array: Array) -> Array:
        if self.size == 1:
            return array
        own, total = np.ravel(array), np.empty(array.size, array.dtype)
        for start in range(0, own.size, _MOST_ITEMS):
            part = slice(start, start + _MOST_ITEMS)
            self.communicator.Allreduce(own[part], total[part])
        return total.reshape(array.shape)

    def least(self, number: int) -> int:
        return number if self.size == 1 else min(self.communicator.allgather(number))

    def gathered(self, value: Any) -> list[Any]:
        """Each rank's value, in order, and of any size."""
        if self.size == 1:
            return [value]
        from mpi4py.util import pkl5

        # The communicator's own gathers through one pickle, which ends at 2 GB before MPI 4.
        return pkl5.Intracomm(self.communicator).allgather(value)


def _announced() -> tuple[int, int | None]:
    """This process's rank and the job's size, as far as the launcher tells them."""
    # Slurm can give a rank to every command, also to one that runs alone.
    by_slurm = os.environ.get("PMIX_NAMESPACE", "").startswith("slurm.")
    sizes, ranks = (
        [int(value) for name in names if (value := os.environ.get(name, "")).isdecimal()]
        for names in ((*_SIZES, *["SLURM_STEP_NUM_TASKS"] * by_slurm), _RANKS)
    )
    return max(ranks, default=0), max(sizes, default=None if ranks else 1)


@cache
def world() -> Ranks:
    rank, size = _announced()
    if size == 1 or os.environ.get("NEUROCHIP_MPI") == "0":
        return Ranks()
    # The first rank may be the only one. If it is not, the others raise these errors.
    several = bool(rank or size)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        if not several:
            return Ranks()
        remedy = f"{installing('mpi')}, and install an MPI library such as MPICH. Or {_APART}"
        raise NeurochipError("cannot run under MPI", f"{error}.", remedy) from error
    if MPI.COMM_WORLD.size == 1:
        if not several:
            return Ranks()
        cause = "The launcher started several ranks, and mpi4py's library finds this one alone."
        remedy = f"Use the launcher that came with that MPI library, or {_APART}"
        raise NeurochipError("cannot run under MPI", cause, remedy)
    sys.excepthook = lambda _, error, __: end_job("".join(traceback.format_exception(error)), 1)
    return Ranks(MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED).size)


@contextmanager
def apart() -> Iterator[Ranks]:
    """Within this each rank is a world of its own, and simulates alone. It gives the whole job."""
    ranks = world()
    job = Ranks(ranks.communicator, ranks.on_machine)
    vars(ranks).update(vars(Ranks(None, ranks.on_machine)))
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
