"""The emulator's step loop beside its peers, on one thread, in one run.

    pip install ".[benchmark]" && neurochip setup lava
    python -m benchmarks.speed [WORKLOAD ...]

Every figure is the least of several runs, without building or compiling. All record spikes.
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pkgutil import resolve_name

import neurochip
from benchmarks.workloads import WORKLOADS
from neurochip.compiler.program import Program
from neurochip.compiler.registry import target_names
from neurochip.engines.steppers.player import Player

PEERS = {"ANNarchy": "annarchy:annarchy_seconds", "Brian2 C++": "brian2_standalone:brian2_seconds"}


def afresh(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def emulator_seconds(program: Program, repeats: int = 5) -> tuple[float, float]:
    """The seconds and the mean rate. The time includes gathering the recording."""
    loaded, network = Player(program, threads=1).simulation, program.network
    times = []
    for _ in range(repeats):
        simulation = loaded.copy()
        start = time.perf_counter()
        segment = simulation.advance(round(network.duration / network.dt))
        times.append(time.perf_counter() - start)
    neurons = sum(spikes.recorded.size for spikes in segment.spikes.values())
    return min(times), sum(map(len, segment.spikes.values())) / neurons / network.duration * 1000


def on_every_target(network: neurochip.Network) -> dict[str, tuple[float, float]]:
    figures = {}
    for target in target_names():
        try:
            figures[target] = emulator_seconds(neurochip.compile(network, target))
        except neurochip.Refusal as refusal:
            print(f"Left out: {refusal.headline}.", file=sys.stderr)
    return figures


def beside_peers(name: str) -> None:
    workload = WORKLOADS[name]
    peers = {k: afresh(resolve_name(f"benchmarks.peers.{x}"), workload) for k, x in PEERS.items()}
    fastest = min(seconds for seconds, _ in peers.values())
    for simulator, (seconds, rate) in (peers | on_every_target(workload.network())).items():
        print(
            f"{name:11} {simulator:11} {seconds:7.3f} s {rate:6.2f} Hz {fastest / seconds:5.2f} x"
        )


def beside_lava() -> None:
    from benchmarks.peers.lava import lava_seconds, stock_cuba

    program = neurochip.compile(stock_cuba(), "loihi2")
    lava, (ours, _) = min(lava_seconds(program) for _ in range(3)), emulator_seconds(program)
    print(f"{program.network.name}: Lava {lava:.4f} s, loihi2 {ours:.4f} s, {lava / ours:.0f} x")


if __name__ == "__main__":
    for name in sys.argv[1:] or [*WORKLOADS, "lava"]:
        beside_lava() if name == "lava" else beside_peers(name)
