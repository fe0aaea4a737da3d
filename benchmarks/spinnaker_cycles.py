"""The cycles of sPyNNaker's binaries, counted in the firmware machine, against the predicted ones.

`fit` runs networks that vary each operation, finds the price of each by least squares, and writes
the table that the product reads. `check` runs random networks that the fit has not seen, and
compares every core in every step. With `--keep FOLDER`, a network is counted only once.
"""

import argparse
import hashlib
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import tomli_w
from scipy.optimize import lsq_linear

import neurochip as nc
from neurochip.chips.spinnaker.fabric import cycles
from neurochip.chips.spinnaker.fabric.cycles import CLOCK_HZ, CoreOp
from neurochip.chips.spinnaker.fabric.tally import Tally
from neurochip.chips.spinnaker.neurons import DESIGNS
from neurochip.chips.spinnaker.vendor.conformance import THEMES, conformance_case, kinds_for
from neurochip.chips.spinnaker.vendor.counting import count_cycles
from neurochip.chips.spinnaker.vendor.learning_themes import LEARNING_THEMES
from neurochip.chips.spinnaker.vendor.random_networks import NetworkMaker
from neurochip.engines.rerecording import change_recording, unsampled
from neurochip.mapper import core_loads

STEPS, TOLERANCE = 40, 0.1
RECORDING = "recorded_step recorded_spike recorded_word"
INPUT = "packet queued search hit row synapse"
RULE = (
    "listed displaced plastic_row plastic_synapse pairing depression dose_row dose displacing_dose"
)
# The operations that each table prices. One whose name ends in "-" may save cycles.
PRICED = {
    (
        "core",
        "neuron",
    ): "step first_step place fed_cell sample sampled_value sent recorded_step recorded_word",
    ("core", "combined"): f"{INPUT} reused_row",
    ("core", "split"): "step- cell- transfer added_place",
    ("core", "synapse"): f"step first_step place {INPUT}",
    (
        "core",
        "poisson",
    ): "step first_step cell slow_source fast_source faster_source firing slow_spike "
    f"fast_spike sent {RECORDING}",
    ("core", "spike_array"): "step first_step active_step sent fetched_spike stop recorded_stop "
    "recorded_step recorded_spike",
    ("core", "delay"): "step first_step cell stage place firing packet queued",
    "cell": "cell resting_cell- filled_place spike",
    "combined_rule": RULE,
    # A neuron's own spike reaches its synapse core as a packet, which is not looked up.
    "synapse_rule": RULE.replace("listed", "listed-"),
}
HEADER = """\
# The cycles of each operation in sPyNNaker 7.4.1's binaries, which hardware/spinnaker-timing.md
# explains. Written by `python -m benchmarks.spinnaker_cycles fit`: do not edit it.

"""


def volleys(make, label, size, most, repeats=1, **options):
    """Listed spikes: none in half of the steps, and up to `most` sources in the others."""
    steps, neurons = [], []
    for step in np.flatnonzero(make.random.random(STEPS) < 0.5):
        chosen = make.random.choice(size, make.whole(1, most), replace=False)
        neurons += np.repeat(chosen, make.random.integers(1, repeats + 1, chosen.size)).tolist()
        steps += [step] * (len(neurons) - len(steps))
    return nc.Population(label, size, nc.SpikeArray(neurons, np.multiply(steps, 1.0)), **options)


def program_of(name, populations, projections, currents=(), steps=STEPS, **options):
    # A slow timer keeps the mapper from spreading it.
    timing = {"dt": 1.0, "slowdown": 1000, "timeline": [nc.Run(steps)]}
    network = nc.Network(populations, projections, currents, name=name, **timing)
    return nc.compile(network, allow=["weight-loss", "alpha-overlap"], **options)


def cells_of(kind):
    """Few and many cells, which volleys make fire and rest, with and without a synapse core."""
    make = NetworkMaker(np.random.default_rng(0), 1.0, kind)
    source, cells = volleys(make, "source", 12, 6), []
    for size, helpers in (5, 0), (24, 0), (70, 0), (40, int(DESIGNS[kind].splits)):
        plain = make.cells(f"{size} cells", size)
        cells.append(replace(plain, record=["spikes"], hints=nc.Hints(synapse_cores=helpers)))
    projections = [
        make.projection(source, post, sign, 3 + sign, 3.0, 3) for post in cells for sign in (1, -1)
    ]
    return program_of(kind.__name__, [source, *cells], projections)


def chores():
    """Cores that differ in what they record, in their currents, and in whether they are heard."""
    make, cells = NetworkMaker(np.random.default_rng(1), 1.0), []
    for k, size in enumerate([2, 9, 17, 33, 64, 65, 130, 256]):
        record = {name: make.some(size) for name in make.recorded[: k % 5]}
        cells.append(replace(make.cells(f"cells {k}", size), record=record, sample_every=1 + k % 3))
    currents = [make.current(f"current {k}", cells[k], STEPS, 4) for k in (1, 3, 4, 6)]
    projections = [make.projection(pre, cells[0], 1, 3, 0.1, 2) for pre in cells[2::2]]
    return program_of("chores", cells, projections, currents)


def rows(helpers):
    """Receivers of few and many senders, by one to three projections with short and long rows."""
    make = NetworkMaker(np.random.default_rng(2), 1.0)
    senders = [volleys(make, f"source {k}", 8, 3, 1 + k % 2) for k in range(7)]
    senders += [nc.Population("noise", 8, nc.Poisson(np.geomspace(20, 900, 8)))]
    cells, projections = [], []
    for size, heard, each, fan_in in (3, 8, 1, 1), (16, 3, 2, 6), (40, 2, 3, 0.1), (130, 1, 1, 3):
        cells.append(make.cells(f"{size} cells", size))
        projections += [
            replace(make.projection(pre, cells[-1], 1, fan_in, 0.1, 9), label=f"{size} {k} {n}")
            for k, pre in enumerate(senders[-heard:])
            for n in range(each)
        ]
    return program_of(f"rows {helpers}", senders + cells, projections, synapse_cores=helpers)


def several_synapse_cores():
    make = NetworkMaker(np.random.default_rng(3), 1.0)
    cells = [
        replace(make.cells(f"{size} cells", size), hints=nc.Hints(synapse_cores=helpers))
        for size, helpers in [(6, 2), (12, 4), (100, 3), (200, 1)]
    ]
    return program_of("several synapse cores", cells, [], steps=10)


def sources():
    """Poisson sources of each regime and listed spikes, recorded or not, and heard or not."""
    make, made = NetworkMaker(np.random.default_rng(4), 1.0), []
    for size, rate in (
        (3, 200),
        (300, 0),
        (200, 4),
        (90, 9),
        (20, 30),
        (70, 700),
        (8, 3e3),
        (9, 2e4),
        (150, 6e4),
    ):
        for record in ([], ["spikes"]):
            cell = nc.Poisson(rate, start=np.arange(size) % 2 * 15.0)
            made.append(nc.Population(f"noise {len(made)}", size, cell, record=record))
    for size, most, repeats in (4, 2, 1), (30, 20, 1), (100, 9, 3):
        for record in ([], ["spikes"]):
            made.append(volleys(make, f"listed {len(made)}", size, most, repeats, record=record))
    cell = make.cells("cell", 1)
    heard = [made[k] for k in (0, 5, 6, 9, 12, 16, 19, 20)]
    return program_of(
        "sources", [*made, cell], [make.projection(x, cell, 1, 2, 0.1, 1) for x in heard]
    )


def delays():
    """Delay cores of one to four stages, until they have been through all their slots."""
    make = NetworkMaker(np.random.default_rng(5), 1.0)
    cells = nc.Population("cells", 129, nc.CurrExp(), record=[])
    senders, projections = [], []
    for size, rate, delay in (4, 300, 40), (20, 20, 150), (60, 10, 90), (200, 2, 50), (2, 50, 280):
        senders.append(nc.Population(f"{size} sources", size, nc.Poisson(rate)))
        projections.append(make.projection(senders[-1], cells, 1, 0.2, 0.1, delay))
    return program_of("delays", [cells, *senders], projections, steps=300)


def calibration() -> Iterator[nc.Program]:
    yield from (chores(), rows(0), rows(1), several_synapse_cores(), sources(), delays())
    yield from map(cells_of, {design.rule: kind for kind, design in DESIGNS.items()}.values())
    # The first kind has most combined binaries, and the second needs synapse cores for most rules.
    for theme in LEARNING_THEMES:
        kinds = [kind for kind in (nc.CurrExp, nc.AdaptiveCurrExp) if kind in kinds_for(theme)]
        for k, kind in enumerate((kinds or kinds_for(theme)[:1]) * 2):
            network, options = conformance_case(theme, kind, 1.0, np.random.default_rng([6, k]))
            yield nc.compile(replace(network, name=f"{theme} {k}"), **options)


def unseen(count, seed) -> Iterator[nc.Program]:
    """The conformance themes in turn, but that with resets, each with a kind of cell at random."""
    themes = [theme for theme in THEMES if theme != "timeline"]
    for k in range(count):
        random, theme = np.random.default_rng([7, seed, k]), themes[k % len(themes)]
        kinds = kinds_for(theme)
        kind, dt = kinds[random.integers(len(kinds))], float(random.choice([1, 1, 0.1, 0.25]))
        network, options = conformance_case(theme, kind, dt, random)
        yield nc.compile(replace(network, name=f"{k}: {theme}, {kind.__name__}"), **options)


def every_spike(program):
    return nc.run(
        change_recording(program, lambda part: replace(part, record=["spikes"]), unsampled)
    )


def counted(programs, keep):
    """Each program with its run and its counted cycles. A kept count is for just that run."""
    runs = [every_spike(program) for program in programs]
    paths = []
    for program, run in zip(programs, runs, strict=True):
        layout = [(core.role, core.neurons.size) for core in program.mapping.cores]
        spikes = [own.tolist() for own in run.spike_counts.values()]
        digest = hashlib.sha256(repr((program.network.name, layout, spikes)).encode())
        paths.append(keep / f"{digest.hexdigest()[:16]}.npy")
    missing = [k for k, path in enumerate(paths) if not path.exists()]
    for first in range(0, len(missing), 8):
        batch = missing[first : first + 8]
        for k, own in zip(batch, count_cycles([programs[k] for k in batch]), strict=True):
            np.save(paths[k], own)
        print(f"Counted {first + len(batch)} of {len(missing)} networks", file=sys.stderr)
    return zip(programs, runs, map(np.load, paths), strict=True)


def fit(keep):
    columns, equations = {}, []
    for program, run, measured in counted(list(calibration()), keep):
        tally = Tally(program.mapping, program.graph)
        counts = np.vstack([own for _, own in tally.follow(run.segments[0])])
        for core, binary in enumerate(tally.binaries):
            # A pause makes a core of listed spikes stop and start again, which is not predicted.
            if binary.role == "spike_array" and any(
                x.sample_every for x in program.network.projections
            ):
                continue
            # Errors count as shares.
            running = measured[:, core] > 0
            shares = counts[running, core] / measured[running, core, None]
            own = {}
            for table in binary.tables:
                for name in (PRICED.get(table) or PRICED[table[0]]).split():
                    if (values := shares[:, CoreOp[name.rstrip("-")]]).any():
                        own[columns.setdefault((*table, name), len(columns))] = values
            equations.append(own)
    blocks = []
    for own in equations:
        blocks.append(np.zeros((len(next(iter(own.values()))), len(columns))))
        blocks[-1][:, list(own)] = np.column_stack(list(own.values()))
    matrix = np.vstack(blocks)
    least = [-np.inf if name.endswith("-") else 0 for _, _, name in columns]
    prices = lsq_linear(matrix, np.ones(len(matrix)), (least, np.inf), method="bvls").x
    tables = {}
    for (kind, table, name), price in sorted(zip(columns, prices.round(1).tolist(), strict=True)):
        if price:
            tables.setdefault(kind, {}).setdefault(table, {})[name.rstrip("-")] = price
    path = Path(cycles.__file__).with_name("cycles.toml")
    path.write_text(HEADER + tomli_w.dumps(tables), encoding="utf-8")
    errors = np.abs(matrix @ prices - 1)
    print(
        f"{len(prices)} prices from {len(matrix):,} steps of {len(equations)} cores are in {path}."
    )
    print(f"Their median error there is {np.median(errors):.1%}.")


def check(keep, count, seed):
    found = {}
    for program, run, measured in counted(list(unseen(count, seed)), keep):
        loads = np.vstack([own.load for own in core_loads(program.mapping, program.graph, run)])
        predicted = loads * program.network.dt / 1000 * CLOCK_HZ
        for k, core in enumerate(program.mapping.cores):
            own = program.network.name, k, predicted[:, k], measured[:, k]
            for role in (core.role, "all"):
                found.setdefault(role, []).append(own)
    print(
        "| Cores | Number | Steps | Within 10 % | Median error | Cores within 10 % in every step "
        "| In their busiest step | Worst step |"
    )
    for role, cores in sorted(found.items(), key=lambda item: item[0] == "all"):
        errors = [(predicted - measured) / measured.clip(1) for _, _, predicted, measured in cores]
        worst = np.array([np.abs(own).max() for own in errors])
        peaks = np.array(
            [predicted.max() / measured.max() - 1 for _, _, predicted, measured in cores]
        )
        every = np.abs(np.concatenate(errors))
        (name, core, _, measured), own = cores[worst.argmax()], errors[worst.argmax()]
        step = np.abs(own).argmax()
        print(
            f"| {role} | {len(cores)} | {every.size:,} | {np.mean(every <= TOLERANCE):.2%} "
            f"| {np.median(every):.1%} | {np.sum(worst <= TOLERANCE)} "
            f"| {np.sum(np.abs(peaks) <= TOLERANCE)} "
            f"| {own[step]:+.0%} of {measured[step]:,} cycles "
            f"(network {name}; core {core}, step {step}) |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["fit", "check"])
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--networks", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        keep = options.keep or Path(scratch)
        keep.mkdir(parents=True, exist_ok=True)
        fit(keep) if options.task == "fit" else check(keep, options.networks, options.seed)


if __name__ == "__main__":
    main()
