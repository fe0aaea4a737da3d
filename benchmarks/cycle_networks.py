"""The networks to which SpiNNaker's prices are fitted, and those on which they are checked."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

import neurochip as nc
from neurochip.chips.spinnaker.neurons import DESIGNS
from neurochip.chips.spinnaker.vendor.conformance import THEMES, conformance_case, kinds_for
from neurochip.chips.spinnaker.vendor.learning_themes import LEARNING_THEMES
from neurochip.chips.spinnaker.vendor.random_networks import NetworkMaker
from neurochip.chips.spinnaker.vendor.rewiring_themes import REWIRING_THEMES
from neurochip.model.rewiring import Rewiring

STEPS = 40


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
        (40, 6e4),
        (150, np.geomspace(1, 6e4, 150)),
        (480, np.geomspace(1, 6e4, 480)),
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


def rewiring():
    """Attempts among silent cells, since the rows that they leave depend on chance."""
    cells, projections = [nc.Population("silent", 16, nc.CurrExp())], []
    for attempts, cores in (1, 1), (6, 1), (12, 4):
        hints, name = nc.Hints(neurons_per_core=16 // cores), f"{attempts} attempts"
        cells.append(nc.Population(name, 16, nc.CurrExp(), hints=hints))
        rule = Rewiring(weight=0.1, threshold=0.2, slots=8, rate=attempts * 1000, rows=4, columns=4)
        synapses = nc.FixedProbability(16, 16, 0.15, weight=0.1, delay=1.0, seed=attempts)
        projections.append(nc.Projection("silent", name, synapses, rewiring=rule))
    return program_of("rewiring", cells, projections, steps=100)


def calibration() -> Iterator[nc.Program]:
    yield from (
        chores(),
        rows(0),
        rows(1),
        several_synapse_cores(),
        sources(),
        delays(),
        rewiring(),
    )
    yield from map(cells_of, {design.rule.name: kind for kind, design in DESIGNS.items()}.values())
    # The first kind has most combined binaries, and the second needs synapse cores for most rules.
    for theme in LEARNING_THEMES:
        kinds = [kind for kind in (nc.CurrExp, nc.AdaptiveCurrExp) if kind in kinds_for(theme)]
        for k, kind in enumerate((kinds or kinds_for(theme)[:1]) * 2):
            network, options = conformance_case(theme, kind, 1.0, np.random.default_rng([6, k]))
            yield nc.compile(replace(network, name=f"{theme} {k}"), **options)


def unseen(count, seed) -> Iterator[nc.Program]:
    """The conformance themes in turn, each with a kind of cell at random.

    That with resets is left out. A few networks that rewire come on top, and are judged apart.
    """
    themes = [theme for theme in THEMES if theme != "timeline" and theme not in REWIRING_THEMES]
    planned = [*islice(cycle(themes), count), *["rewiring", "rewiring with STDP"] * 2]
    for k, theme in enumerate(planned):
        yield drawn(f"{k}: {theme}", theme, np.random.default_rng([7, seed, k]))


def drawn(name, theme, random):
    """The first that fits the chip."""
    kinds = kinds_for(theme)
    kind, dt = kinds[random.integers(len(kinds))], float(random.choice([1, 1, 0.1, 0.25]))
    network, options = conformance_case(theme, kind, dt, random)
    try:
        return nc.compile(replace(network, name=f"{name}, {kind.__name__}"), **options)
    except nc.Refusal:
        return drawn(name, theme, random)
