"""A seeded fuzzer for every reader. It needs `fork`, and caps each input's memory and time.

An input passes if it is refused with one of our errors, or is read and can then be used.
"""

import multiprocessing
import os
import resource
import shutil
import signal
import traceback
import warnings
from collections import Counter
from itertools import count
from pathlib import Path

import mutations
import numpy as np
import psutil
from fuzzed_readers import READERS

import neurochip as nc
from neurochip.formats import hdf5

MOST_GB, MOST_SECONDS = 2, 20
PASSES = "read", "refused"


def _input(folder, sample):
    return folder / "".join(["input", *Path(sample).suffixes])


def _outcome(reader, samples, seed, number, folder):
    """The input stays in `folder`, under the name `input`."""
    rng = np.random.default_rng([seed, number])
    sample = mutations.pick(rng, samples)
    data, path, raw = sample.read_bytes(), _input(folder, sample), rng.random() < 0.25
    with warnings.catch_warnings(action="ignore"):
        if raw:
            path.write_bytes(mutations.bytes_damaged(rng, data))
        else:
            reader.damage(rng, data, path)
        changed = path.read_bytes() != data
        try:
            reader.use(path)
        except nc.NeurochipError as error:
            return "out of memory" if isinstance(error.__cause__, MemoryError) else "refused"
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [x for x in frames if "neurochip" in Path(x.filename).parts] or frames
            return f"{type(error).__name__} at {Path(ours[-1].filename).name}:{ours[-1].lineno}"
    return "damage not noticed" if raw and reader.sealed and changed else "read"


def _seconds():
    """Of CPU, with that of the process that reads HDF5."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (own, *_readers()))


def _readers():
    child = hdf5._reader(os.getpid()) if hdf5._reader.cache_info().currsize else None
    return [psutil.Process(child.pid)] if child else []


def _work(pipe, reader, samples, seed, numbers, folder):
    most = psutil.Process().memory_info().vms + MOST_GB * 10**9
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.environ["NEUROCHIP_MEMORY_GB"] = str(MOST_GB / 10)
    hdf5._reader.cache_clear()
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for number in numbers:
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        pipe.send((_outcome(reader, samples, seed, number, folder), _seconds()))
        if not pipe.recv():
            return


def fuzz(name, folder, *, seed=0, first=0, inputs=np.inf, seconds=np.inf):
    """Counts by outcome, and the first input of each. `seconds` are CPU time."""
    reader, context = READERS[name], multiprocessing.get_context("fork")
    samples = reader.samples(folder)
    for sample in samples:
        reader.use(shutil.copy(sample, _input(folder, sample)))
    counts, examples, spent = Counter(), {}, 0.0
    while counts.total() < inputs and spent < seconds:
        pipe, far = context.Pipe()
        numbers = count(first + counts.total())
        worker = context.Process(target=_work, args=(far, reader, samples, seed, numbers, folder))
        worker.start()
        far.close()
        more, own = True, 0.0
        while more:
            try:
                outcome, own = pipe.recv()
                pipe.send(more := counts.total() + 1 < inputs and spent + own < seconds)
            except EOFError:
                worker.join()
                late, more = worker.exitcode == -signal.SIGPROF, False
                outcome = "out of time" if late else f"crash with status {worker.exitcode}"
                own += MOST_SECONDS * late
            examples.setdefault(outcome, first + counts.total())
            counts[outcome] += 1
        worker.join()
        spent += own
    return counts, examples
