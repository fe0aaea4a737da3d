"""Whole jobs, from starting Python to its exit, beside the peer that a user would take.

    pip install ".[benchmark]"
    python -m benchmarks.jobs [--before CHECKOUT] [WORD ...]

A word picks the rows whose names have it. Seeds, weights and samples are drawn afresh. A small job
is run once to fill the caches, and then three times for a median; a large one is run once. Each
side takes the threads that it would by default. All rows take an hour, most of it the peers', and
`cortex` in NEST needs 15 GB.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from shlex import quote, split

from benchmarks.peers.spynnaker import VIRTUAL_BOARD

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = {x.stem: quote(str(x)) for x in (ROOT / "benchmarks" / "scripts").glob("*.py")}
EXAMPLE, NEUROCHIP = quote(str(ROOT / "examples" / "cuba.py")), "-m neurochip"


@dataclass(frozen=True)
class Job:
    """Commands are Python's arguments, and SEED in them is drawn for each run."""

    name: str
    small: bool
    ours: str
    peer: str = ""
    theirs: str = ""
    preparation: str = ""


def interfaces(small: bool) -> list[Job]:
    def pick(*both):
        return both[not small]

    size = pick("4,000 cells", "40,000 cells")
    shape = pick("4000 80 1000 SEED", "40000 500 1000 SEED")
    pynn, brian2, plain = (SCRIPTS[f"{x}_network"] for x in ("pynn", "brian2", "plain"))
    # Brian2's faster way: its standalone mode compiles for seconds before it runs.
    peer = pick("Brian2, Cython", "Brian2, C++")
    brians = f"{brian2} {pick('runtime', 'cpp_standalone')} {shape}"
    binding, dimensions = SCRIPTS["nengo_binding"], pick(8, 96)
    network, samples = pick(("dense, 128 hidden", 100), ("convolutional", 10_000))
    batch = f"{SCRIPTS['torch_batch']} {{}} {quote(network)} {samples}"
    cells, steps = pick((200, 5000), (2000, 50_000))
    lava, words = SCRIPTS["lava_network"], f"{cells} {steps} SEED"
    rows = [
        (
            f"Lava, {cells:,} cells for {steps:,} steps",
            f"{NEUROCHIP} run {lava} -- {words}",
            "Lava",
            f"-m benchmarks.peers.lava_runtime {lava} {words}",
        ),
        (f"PyNN, {size}", f"{pynn} neurochip.pynn {shape}", "NEST", f"{pynn} pyNN.nest {shape}"),
        (
            f"sPyNNaker, {size}",
            f"{NEUROCHIP} run {pynn} -- pyNN.spiNNaker {shape}",
            "sPyNNaker, only mapping",
            f"{pynn} pyNN.spiNNaker {shape}",
        ),
        (f"Brian2, {size}", f"{NEUROCHIP} run {brian2} -- runtime {shape}", peer, brians),
        (f"Plain Python, {size}", f"{plain} spinnaker {shape}", peer, brians),
        (
            f"Nengo, {dimensions} dimensions",
            f"{binding} spinnaker {dimensions} 1000 SEED",
            "Nengo",
            f"{binding} nengo {dimensions} 1000 SEED",
        ),
        (
            f"Batch, {samples:,} samples",
            f"{NEUROCHIP} run model.nir --from snntorch --reset zero --input samples.npy -t loihi2",
            "snnTorch",
            batch.format("run"),
            batch.format("draw"),
        ),
    ]
    model = f"cuba --set size={pick(4000, 40_000)} --seed SEED"
    options = {"verify": "--duration 10", "deploy": "-o folderSEED", "tune": "-o recipeSEED.toml"}
    rows += [
        (f"{x}, {size}", f"{NEUROCHIP} {x} {model} {options.get(x, '')}")
        for x in ("compile", "run", "compare", "tune", "verify", "deploy")
    ]
    return [Job(name, small, *rest) for name, *rest in rows]


FIRST_STEP = f"{NEUROCHIP} run cortex --duration 0.1 --seed SEED --threads 2"
JOBS = [
    Job("--help", True, f"{NEUROCHIP} --help"),
    Job("examples/cuba.py", True, EXAMPLE),
    Job("compare examples/cuba.py", True, f"{NEUROCHIP} compare {EXAMPLE}"),
    *interfaces(small=True),
    *interfaces(small=False),
    Job("cortex, to its first step", False, FIRST_STEP, "NEST", f"{FIRST_STEP} --engine nest"),
]


def measured(arguments: list[str], folder: Path = ROOT, **variables: str):
    """Seconds on the clock, seconds of all processors, and the largest process's peak in MB."""
    # An installed package has its bytecode.
    environment = {k: x for k, x in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"PYTHONPATH": str(ROOT)} | variables
    with tempfile.TemporaryFile("w+") as said:
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=said, stderr=said
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if child.returncode:
            said.seek(0)
            raise subprocess.CalledProcessError(child.returncode, arguments, said.read())
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def typical(command: str, seeds: list[int], folder: Path, **variables: str):
    """The seconds and the MB of the median run, or None if the job failed."""
    try:
        runs = [
            measured(split(command.replace("SEED", str(x))), folder, **variables) for x in seeds
        ]
    except subprocess.CalledProcessError as error:
        print(error, error.output[-600:], sep="\n", file=sys.stderr)
        return None
    runs = sorted(runs[1:] or runs)
    return runs[len(runs) // 2][::2]


def row(job: Job, before: Path | None) -> str:
    def shown(figures):
        return "{:.2f} s, {:,.0f} MB".format(*figures) if figures else ""

    seeds = random.sample(range(1, 10**6), 4 if job.small else 1)
    with tempfile.TemporaryDirectory() as name:
        folder, earlier = Path(name), None
        # sPyNNaker reads its settings at home, and must not find a real board there.
        home = {"HOME": name, "USERPROFILE": name} if "sPyNNaker" in job.peer else {}
        (folder / ".spynnaker.cfg").write_text(VIRTUAL_BOARD)
        if job.preparation:
            measured(split(job.preparation), folder)
        ours = typical(job.ours, seeds, folder)
        theirs = typical(job.theirs, seeds, folder, **home) if job.theirs else None
        if before:
            earlier = typical(
                job.ours, [x + 1 for x in seeds], folder, PYTHONPATH=str(before.resolve())
            )
    ratio = f"{theirs[0] / ours[0]:.1f}" if ours and theirs else ""
    cells = job.name, shown(ours) or "failed", job.peer, shown(theirs), ratio, shown(earlier)
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--before", type=Path, help="Another checkout, to time beside this one.")
    given = parser.parse_args()
    print(
        "| Job | neurochip | Peer | Its job | Times as fast | Before |\n|---|--:|---|--:|--:|--:|"
    )
    for job in JOBS:
        if any(word in job.name for word in given.words):
            print(row(job, given.before), flush=True)
