"""The mapper: its speed and traffic beside sPyNNaker's, how it scales, and its estimates.

    python -m benchmarks.mapping [speed] [traffic] [scaling] [million] [cortex] [--alone]

Times are CPU seconds. sPyNNaker runs on its virtual board, for about ten minutes in all;
`--alone` leaves it out. Memory is the peak of a process of its own, and needs Linux or macOS.
"""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

import neurochip
from benchmarks.peers.spynnaker import spynnaker_mapping
from benchmarks.wirings import WIRINGS, shuffled
from neurochip import compiler
from neurochip.compiler.mapping_graph import build_graph
from neurochip.compiler.registry import fabric_of
from neurochip.mapper import estimate
from neurochip.mapper.graph import ASSUMED_RATE
from neurochip.mapper.pipeline import map_graph
from neurochip.model.cells import CurrExp
from neurochip.model.connectivity import Listed
from neurochip.model.network import Network
from neurochip.model.parts import Population, Projection

SIZE = 20_000
TARGETS = ("spinnaker", "loihi", "loihi2")
# Potjans and Diesmann's rates in Hz, from their reference implementation.
CORTEX_RATES = (0.903, 2.965, 4.414, 5.876, 7.569, 8.633, 1.105, 7.829)


def listed(wiring: str, size: int, fan_out: int) -> Network:
    """Its slow-down keeps it on the fewest cores, as sPyNNaker has it."""
    synapses = Projection("cells", "cells", Listed(*shuffled(wiring, size, fan_out), 0.01, 1.0))
    return Network([Population("cells", size, CurrExp())], [synapses], slowdown=1000)


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    # A spawned process would start with this one's peak of memory.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()


def speed(peer: bool) -> Table:
    title = "20,000 neurons and 8 million listed synapses"
    table = Table("Tool", "Seconds", "sPyNNaker's time over it", title=title)
    dense = listed("random", SIZE, 400)
    neurochip.compile(replace(listed("random", SIZE, 10), slowdown=None), "spinnaker")
    ours, spread = (
        timed(neurochip.compile, network, "spinnaker")[1]
        for network in (dense, replace(listed("random", SIZE, 400), slowdown=None))
    )
    theirs = spynnaker_mapping(SIZE, *shuffled("random", SIZE, 400))["seconds"] if peer else np.nan
    for tool, seconds in (
        ("neurochip", ours),
        ("spread for real time", spread),
        ("sPyNNaker", theirs),
    ):
        table.add_row(tool, f"{seconds:.2f}", f"{theirs / seconds:.0f}")
    return table


def traffic(peer: bool) -> Table:
    columns = "Wiring", "Target", "In order", "Default", "Share", "sPyNNaker", "Cores", "Seconds"
    table = Table(*columns, title="Links that a spike crosses")
    for wiring in WIRINGS:
        network = listed(wiring, SIZE, 50)
        theirs = spynnaker_mapping(SIZE, *shuffled(wiring, SIZE, 50))["links"] if peer else np.nan
        for target in TARGETS:
            plain = neurochip.compile(network, target, placer="in-order")
            chosen, seconds = timed(neurochip.compile, network, target)
            before, after = (
                program.estimate().link_packets / SIZE / ASSUMED_RATE for program in (plain, chosen)
            )
            table.add_row(
                wiring,
                target,
                *(f"{figure:.2f}" for figure in (before, after)),
                f"{after / before:.1%}",
                f"{theirs:.2f}" if target == "spinnaker" else "",
                f"{len(plain.mapping.cores)} to {len(chosen.mapping.cores)}",
                f"{seconds:.1f}",
            )
    return table


def _compile_cost(wiring: str, target: str, size: int, fan_out: int) -> tuple[float, float]:
    """Beyond what loading the compiler takes. The memory includes the list."""
    neurochip.compile(listed("modular", 5000, 10), target)
    before = peak_gigabytes()
    network = listed(wiring, size, fan_out)
    return timed(neurochip.compile, network, target)[1], peak_gigabytes() - before


def scaling(_: bool) -> Table:
    columns = "Wiring", "Target", "Ten times", "Seconds", "Ratio", "GB", "Ratio"
    table = Table(*columns, title="From 2 to 20 million synapses")
    for wiring in ("random", "modular"):
        for target in ("spinnaker", "loihi2"):
            small = apart(_compile_cost, wiring, target, SIZE, 100)
            for name, shape in (("neurons", (10 * SIZE, 100)), ("fan-out", (SIZE, 1000))):
                large = apart(_compile_cost, wiring, target, *shape)
                cells = (
                    text
                    for a, b in zip(small, large, strict=True)
                    for text in (f"{a:.2f} to {b:.2f}", f"{b / a:.1f}")
                )
                table.add_row(wiring, target, name, *cells)
    return table


def _million() -> list[str]:
    network = neurochip.load("cuba", size=1_000_000, synapses_per_neuron=100, duration=20.0)
    program, compiling = timed(neurochip.compile, network, "loihi2")
    recording, running = timed(neurochip.run, program)
    spikes = sum(int(counts.sum()) for counts in recording.spike_counts.values())
    return [
        f"{len(program.mapping.cores):,}",
        f"{len(program.mapping.chips):,}",
        *(f"{figure:.1f}" for figure in (compiling, running, peak_gigabytes())),
        f"{spikes:,}",
        f"{recording.traffic.dropped:,}",
    ]


def million(_: bool) -> Table:
    columns = "Cores", "Chips", "Compile, s", "Load and run, s", "GB", "Spikes", "Dropped"
    table = Table(*columns, title="CUBA on loihi2: a million neurons, 100 synapses each, 200 steps")
    table.add_row(*apart(_million))
    return table


def cortex(_: bool) -> Table:
    columns = "Mapping", "Seconds", "Cores", "Boards", "Slow-down", "Watts", "uJ per event"
    table = Table(*columns, title="The cortical microcircuit on spinnaker, estimated")
    quantized = compiler.quantize(compiler.discretize(neurochip.load("cortex"), "spinnaker"))
    for name, neurons, synapse_cores in (
        ("fewest cores", 256, 0),
        ("default", None, None),
        ("64 + 3", 64, 3),
    ):
        graph = build_graph(quantized.circuits, quantized.target, neurons, synapse_cores)
        # The published rates stand in for a run, which is taken not to saturate.
        nodes = [
            replace(node, rates=rate, saturation="unseen")
            for node, rate in zip(graph.nodes, CORTEX_RATES, strict=True)
        ]
        graph = replace(graph, nodes=nodes)
        mapping, seconds = timed(map_graph, graph, quantized.target, fabric_of(quantized.target))
        costs = estimate(mapping, graph)
        table.add_row(
            name,
            f"{seconds:.1f}",
            f"{len(mapping.cores):,}",
            str(len(mapping.machine.chips) // 48),
            f"{costs.slowdown:.2f}",
            f"{costs.joules / costs.slowdown:.0f}",
            f"{costs.joules / costs.synaptic_events * 1e6:.2f}",
        )
    return table


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, traffic, scaling, million, cortex)}
    for name in [name for name in sys.argv[1:] if name != "--alone"] or parts:
        Console().print(parts[name]("--alone" not in sys.argv))
