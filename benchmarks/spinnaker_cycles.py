"""The cycles of sPyNNaker's binaries, counted in the firmware machine, against the predicted ones.

`fit` runs networks that vary each operation, finds the price of each by least squares, and writes
the table that the product reads. `check` runs random networks that the fit has not seen, and
compares every core in every step. With `--keep FOLDER`, a network is counted only once.
"""

import argparse
import hashlib
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import tomli_w
from scipy.optimize import lsq_linear

import neurochip as nc
from benchmarks.cycle_networks import calibration, unseen
from neurochip.chips.spinnaker.fabric import cycles
from neurochip.chips.spinnaker.fabric.cycles import CLOCK_HZ, CoreOp
from neurochip.chips.spinnaker.fabric.tally import Tally
from neurochip.chips.spinnaker.vendor.counting import count_cycles
from neurochip.engines.rerecording import change_recording
from neurochip.mapper import core_loads
from neurochip.mapper.mapping import CoreRole

TOLERANCE = 0.1
START, INPUT = "step first_step", "packet queued search hit row synapse"
DRAWS = "slow_source fast_source faster_source firing slow_spike fast_spike"
RECORDING = "recorded_step recorded_spike recorded_layer recorded_word"
RULE = "displaced plastic_row plastic_synapse pairing depression dose_row dose displacing_dose"
# The operations that each table prices. One whose name ends in "-" may save cycles.
PRICED = {
    "neuron": f"{START} place fed_cell sample sampled_value sent recorded_step recorded_word",
    "combined": f"{INPUT} reused_row",
    "split": "step- cell- transfer added_place",
    "synapse": f"{START} place {INPUT}",
    "rewiring": "step attempt own_attempt",
    "poisson": f"{START} cell {DRAWS} sent {RECORDING}",
    "spike_array": f"{START} active_step sent fetched_spike stop recorded_stop recorded_step "
    "recorded_spike",
    "delay": f"{START} cell stage place firing packet queued",
    "cell": "cell resting_cell- filled_place spike",
    "combined_rule": f"listed {RULE}",
    # A neuron's own spike reaches its synapse core as a packet, which is not looked up.
    "synapse_rule": f"listed- {RULE}",
}
HEADER = """\
# The cycles of each operation in sPyNNaker 7.4.1's binaries, which hardware/spinnaker-timing.md
# explains. Written by `python -m benchmarks.spinnaker_cycles fit`: do not edit it.

"""


def every_spike(program):
    return nc.run(change_recording(program, lambda part: replace(part, record=["spikes"])))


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


def equations(keep):
    """For each core and price, the share of each step's cycles that a price of 1 would give."""
    for program, run, measured in counted(list(calibration()), keep):
        tally = Tally(program.mapping, program.graph)
        counts = np.vstack([own for _, own in tally.follow(run.segments[0])])
        for core, binary in enumerate(tally.binaries):
            running = measured[:, core] > 0
            shares = counts[running, core] / measured[running, core, None]
            yield {
                (kind, table, name): values
                for kind, table in binary.tables
                for name in PRICED[table if kind == "core" else kind].split()
                if (values := shares[:, CoreOp[name.rstrip("-")]]).any()
            }


def solved(cores, known):
    """The prices that these cores add to the `known` ones, and the errors that are left."""
    names, blocks, wanted = sorted(set().union(*cores) - set(known)), [], []
    for own in cores:
        unused = 0 * next(iter(own.values()))
        blocks.append(np.column_stack([own.get(name, unused) for name in names]))
        wanted.append(1 - sum((own[name] * known.get(name, 0) for name in own), unused))
    matrix, left = np.vstack(blocks).astype(float), np.concatenate(wanted)
    least = [-np.inf if name.endswith("-") else 0 for _, _, name in names]
    # Errors count as shares of the predicted cycles. Shares of the counted ones would favour the
    # steps that chance made short.
    shares = np.ones(len(left))
    for _ in range(3):
        prices = lsq_linear(matrix / shares[:, None], left / shares, (least, np.inf), "bvls").x
        shares = 1 + matrix @ prices - left
    return dict(zip(names, prices.tolist(), strict=True)), matrix @ prices - left


def fit(keep):
    """Cores that do not learn come first, so that no rule's error moves their prices."""
    stages, prices, errors, tables = ([], []), {}, [], {}
    for own in equations(keep):
        stages[any(kind.endswith("rule") for kind, _, _ in own)].append(own)
    for cores in stages:
        found, left = solved(cores, prices)
        prices, errors = prices | found, [*errors, *left]
    for (kind, table, name), price in sorted(prices.items()):
        if round(price, 1):
            tables.setdefault(kind, {}).setdefault(table, {})[name.rstrip("-")] = round(price, 1)
    path = Path(cycles.__file__).with_name("cycles.toml")
    path.write_text(HEADER + tomli_w.dumps(tables), encoding="utf-8")
    print(f"{len(prices)} prices from {len(errors):,} steps of cores are in {path}.")
    print(f"Their median error there is {np.median(np.abs(errors)):.1%}.")


def check(keep, count, seed):
    found = {name: [] for name in (*get_args(CoreRole), "all of those", "with rewiring")}
    for program, run, measured in counted(list(unseen(count, seed)), keep):
        loads = np.vstack([own.load for own in core_loads(program.mapping, program.graph, run)])
        predicted = loads * program.network.dt / 1000 * CLOCK_HZ
        rewired = {edge.post for edge in program.graph.edges if edge.rewiring}
        for k, core in enumerate(program.mapping.cores):
            apart = ["with rewiring"] * (core.node in rewired and core.role != "delay")
            for name in apart if rewired else [core.role, "all of those"]:
                where = f"network {program.network.name}; core {k}"
                found[name].append((where, predicted[:, k], measured[:, k]))
    print(
        "| Cores | Number | Steps | Within 10 % | Median error | Cores within 10 % in every step "
        "| Cores whose peak is within 10 % | Furthest above | Furthest below |"
    )
    for name, cores in found.items():
        if cores:
            print("|", " | ".join([name, *judged(cores)]), "|")


def judged(cores):
    errors = [(predicted - measured) / measured.clip(1) for _, predicted, measured in cores]
    peaks = np.array([predicted.max() / measured.max() - 1 for _, predicted, measured in cores])
    every = np.abs(np.concatenate(errors))
    yield from (str(len(cores)), f"{every.size:,}", f"{np.mean(every <= TOLERANCE):.2%}")
    yield f"{np.median(every):.1%}"
    yield str(sum(np.abs(own).max() <= TOLERANCE for own in errors))
    yield str(np.sum(np.abs(peaks) <= TOLERANCE))
    for sign in (1, -1):
        worst = np.argmax([np.max(sign * own) for own in errors])
        (where, predicted, measured), step = cores[worst], np.argmax(sign * errors[worst])
        yield f"{predicted[step]:,.0f} for {measured[step]:,} ({where}, step {step})"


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
