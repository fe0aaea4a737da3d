"""Small runs on the engine `cuda`, against the emulator. Each case gives the names of what differs.

    python tests/cuda_cases.py [--stand-in] [WORD ...]

prints them as lines of JSON, for the cases whose names have one of the words. They run on the
GPU, in Numba's simulator if NUMBA_ENABLE_CUDASIM is 1, or on a stand-in for the GPU.
It exits with 1 if a bit differs, or the changed bit does not show.
"""

import json
import sys
import threading
import time
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from equation_networks import FUNCTIONS, computing, eventful_equations
from mapper_damage import damaged
from networks import differing, random_network, random_synapses, restimulated_network

import neurochip as nc
from neurochip.engines.cuda import resident
from neurochip.model.ports import Inlet

ALLOW = ["weight-loss", "alpha-overlap"]
_APART = {"tau_syn_E": 2.0, "tau_syn_I": 7.0, "i_offset": 2.0, "tau_refrac": 2.0}
# Each with a weight that moves it.
_EVERYWHERE = [
    (nc.CurrExp(**_APART), 3.0),
    (nc.CurrExp(i_offset=2.0), 3.0),
    (nc.CurrAlpha(**_APART), 3.0),
    (nc.CurrDelta(i_offset=2.0), 8.0),
    (nc.AdaptiveCurrExp(**_APART), 3.0),
    (nc.DiscreteLIF(du=0.5, i_offset=0.2), 0.7),
]
_SPINNAKER = [(nc.CondExp(**_APART), 0.05), (nc.Izhikevich(i_offset=0.02), 9.0)]
_SPINNAKER += [(nc.IzhikevichExp(i_offset=20.0), 9.0)]
# One whose core shares a generator, and one that has its own.
_EXTRA = [
    (nc.StochasticCondExp(**_APART, du_th=3.0, tau_th=0.5), 0.05),
    (nc.StochasticExpIF(), 0.7),
]
_LOIHI = [(nc.LoihiLIF(du=900, dv=200, vth=300, bias_mant=4000), 200.0)]
_MICROCODE = [(nc.ATRLIF(bias=3.0), 4.0), (nc.SubtractingLIF(i_offset=0.2), 0.7)]
_TRAINED = [
    (nc.MultiSpikeLIF(i_offset=0.9, v_thresh=0.7), 0.7),
    (nc.DoublingLIF(i_offset=0.9), 0.7),
]
CELLS = {
    "spinnaker": _EVERYWHERE + _SPINNAKER + _EXTRA,
    "loihi": _EVERYWHERE + _LOIHI,
    "loihi2": _EVERYWHERE + _LOIHI + _MICROCODE,
    "generic": _EVERYWHERE + _SPINNAKER + _MICROCODE + [(nc.CondAlpha(**_APART), 0.05), *_TRAINED],
}


def differences(expected, found):
    """Spikes, traces, the counts of all neurons, overflows and traffic."""
    names = [" ".join(map(str, name)) for name in differing(expected.segments, found.segments)]
    counts = expected.spike_counts.items()
    names += [f"{x} counts" for x, own in counts if not np.array_equal(own, found.spike_counts[x])]
    traffic = vars(expected.traffic).items() if expected.traffic else ()
    names += [x for x, own in traffic if not np.array_equal(own, getattr(found.traffic, x))]
    return names + ["overflows"] * (expected.overflows != found.overflows)


def batch_differences(expected, found):
    pairs = {"outputs": (expected.outputs, found.outputs)}
    for kind in ("totals", "counts", "spikes"):
        theirs = getattr(found, kind)
        pairs |= {f"{x} {kind}": (own, theirs[x]) for x, own in getattr(expected, kind).items()}
    names = [name for name, pair in pairs.items() if not np.array_equal(*pair)]
    return names + ["findings"] * (expected.findings != found.findings)


def compared(compiled, shows=lambda recording: True):
    expected, found = nc.run(compiled), nc.run(compiled, engine="cuda")
    assert found.engine == "cuda" and shows(expected)
    assert all(counts.any() for counts in expected.spike_counts.values()), expected.spike_counts
    return differences(expected, found)


def menagerie(target, steps=24):
    """Every kind of cell of the target, under Poisson sources of each regime and listed spikes."""
    rng = np.random.default_rng(0)
    when, who = np.nonzero(rng.random((steps, 4)) < 0.15)
    populations = [
        nc.Population("noise", 3, nc.Poisson(rate=[9.0, 300.0, 12_000.0])),
        nc.Population("listed", 4, nc.SpikeArray(who, when)),
    ]
    projections = []
    for k, (cell, weight) in enumerate(CELLS[target]):
        label = f"{k} {type(cell).__name__}"
        populations.append(nc.Population(label, 2, cell, record=("spikes", *cell.variables)))
        conducts = cell.receptors[-1].sign > 0
        for pre, size, receptor, share in (
            ("listed", 4, "excitatory", 1.0),
            ("noise", 3, "inhibitory", 0.01 if conducts else -0.01),
        ):
            options = {"density": 1.0, "weight": weight * share, "longest_delay": 4, "dt": 1.0}
            synapses = random_synapses(rng, size, 2, **options)
            projections.append(nc.Projection(pre, label, synapses, receptor))
    return nc.Network(populations, projections, timeline=[nc.Run(steps)])


def every_cell(target):
    return compared(nc.compile(menagerie(target), target, allow=ALLOW))


def _small(seed=1, **options):
    return random_network(seed, sizes=(66, 5), steps=30, **options)


def damaged_tables():
    program = nc.compile(_small(), neurons_per_core=4)
    broken = replace(program, mapping=damaged(program.mapping))
    return compared(broken, lambda recording: recording.traffic.dropped)


def stimuli():
    return compared(nc.compile(restimulated_network()))


def rewired():
    """Spikes are in flight while the synapses change, and the lists are too short at first."""
    network = _small(2)
    first = network.projections[0]
    weaker = replace(first, synapses=nc.OneToOne(66, 66, weight=0.5, delay=3.0))
    network = replace(network, timeline=[nc.Run(11), nc.Change(weaker), nc.Run(12)])
    usual = resident.FIRST_ROOM
    resident.FIRST_ROOM = 2, 2
    try:
        return compared(nc.compile(network, "loihi2"))
    finally:
        resident.FIRST_ROOM = usual


def floored_sums():
    rng, cell = np.random.default_rng(0), nc.LoihiLIF(du=900, dv=200, vth=20, bias_mant=400)
    populations = [
        nc.Population("noise", 5, nc.Poisson(rate=400.0)),
        nc.Population("cells", 3, cell, record=("spikes", "v", "u")),
    ]
    projections = [
        nc.Projection(
            "noise",
            "cells",
            random_synapses(rng, 5, 3, density=1, weight=sign * 15, longest_delay=3, dt=1.0),
            receptor,
            label=receptor,
        )
        for receptor, sign in (("excitatory", 1), ("inhibitory", -1))
    ]
    network = nc.Network(populations, projections, timeline=[nc.Run(20)])
    scales = {item.label: {"exponent": -4, "bits": 8} for item in projections}
    program = nc.compile(network, "loihi2", scales=scales, allow=ALLOW)
    assert all(item.sum_shift for item in program.quantized.circuits[0].pathways.values())
    return compared(program)


def burst_beside_a_spike(target, burst_first=True):
    """A burst fills a sum, through a run that is longer than the kernel takes at once.

    The scales are those for a single spike. Another source adds to the same sum.
    """
    cell = nc.CurrExp(i_offset=2.0, tau_refrac=0.0)
    cells = nc.Population("cells", 3, cell, record=("spikes", "v", "isyn"))
    busy, other = (0, 1) if burst_first else (1, 0)
    pre = [busy] * 2100 + [other] * 2
    projection = nc.Projection("burst", "cells", nc.Listed(pre, np.arange(2102) % 2, 0.001, 2.0))

    def stepped(neurons, times):
        burst = nc.Population("burst", 2, nc.SpikeArray(neurons, times))
        network = nc.Network([burst, cells], [projection], timeline=[nc.Run(12)])
        return nc.compiler.discretize(network, target, ALLOW)

    scales = nc.compiler.quantize(stepped([busy], [1.0]), None, ALLOW).scales
    bursts = stepped([busy] * 400_000 + [other, busy], [3.0] * 400_001 + [6.0])
    return nc.compiler.quantize(bursts, scales, ALLOW)


def saturation(target):
    return compared(burst_beside_a_spike(target), lambda recording: recording.overflows)


def equations(target):
    """Tables, quotients, noise and events, with a change of code and a variable that saturates."""
    program = nc.compile(eventful_equations(synapses=False, load=(0.0, 0.001)), target)
    return compared(program, lambda recording: recording.overflows)


def functions():
    program = nc.compile(computing(*sum(FUNCTIONS, ())), "generic")
    return compared(program, lambda recording: recording.trace("cells", "y0").raw.any())


def closed_loop():
    found = []
    for engine in ("emulator", "cuda"):
        session = nc.Session(_small(), engine=engine)
        session.advance(7)
        session = session.copy()
        for step in range(4):
            session.inject("listed", [step, step, 9])
            session.advance(2)
        found.append(session.recording())
    assert found[1].engine == "cuda"
    return differences(*found)


def batch(target, kind, variable):
    network = _small(3, gain=2.0).changed([nc.Population("listed", 20, nc.SpikeArray())])
    rng = np.random.default_rng(0)
    weights = nc.Listed(np.arange(20), np.arange(20) % 5, rng.normal(2, 2, 20), 1.0)
    network = replace(
        network,
        inputs=(nc.InputPort("listed", (20,), (Inlet("cells 1", 5, weights, 1),)),),
        outputs=(nc.OutputPort("cells 1", (5,), 2, variable),),
    )
    samples = rng.poisson(0.4, (2, 10, 20))
    samples = samples.astype(np.uint8) if kind == "spikes" else samples - 0.5
    kept = {"counts": "cells 0", "spikes": ["cells 0", "noise"]}
    expected = nc.run_batch(network, samples, target=target, **kept)
    assert not np.array_equal(*expected.outputs)
    inputs = nc.load_inputs(samples, network)
    assert inputs.kind == kind
    return batch_differences(
        expected, nc.run_batch(expected.compiled, inputs, engine="cuda", **kept)
    )


def threads_that_start_together():
    """A slow allocation has every thread of the simulator ask for its shared memory at once."""

    def slow(*arguments, usual=np.empty, **named):
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.002)
        return usual(*arguments, **named)

    program = nc.compile(_small()).with_duration(12)
    expected = nc.run(program)
    with patch.object(np, "empty", slow):
        return differences(expected, nc.run(program, engine="cuda"))


def one_changed_bit():
    """The lowest bit of one weight, in the device's copy alone. This case must differ."""
    program, usual = nc.compile(_small()).with_duration(12), resident.words_of

    def changed(wiring):
        words = usual(wiring).copy()
        words[wiring.runs["start"][wiring.rows[source]]] ^= 1 << 16
        return words

    expected = nc.run(program)
    source = expected.spikes("cells 0").neurons[0]
    resident.words_of = changed
    try:
        return differences(expected, nc.run(program, engine="cuda"))
    finally:
        resident.words_of = usual


CASES = {
    **{f"cells of {target}": partial(every_cell, target) for target in CELLS},
    **{f"saturation on {target}": partial(saturation, target) for target in CELLS},
    "damaged tables": damaged_tables,
    "stimuli": stimuli,
    "rewired": rewired,
    "floored sums": floored_sums,
    **{f"equations on {x}": partial(equations, x) for x in ("generic", "spinnaker")},
    "functions in equations": functions,
    "closed loop": closed_loop,
    "batch of spikes": partial(batch, "loihi2", "spikes", "spikes"),
    "batch of values": partial(batch, "spinnaker", "values", "v"),
    "threads that start together": threads_that_start_together,
    "one changed bit": one_changed_bit,
}


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if word != "--stand-in"]
    if "--stand-in" in sys.argv:
        import cuda_stand_in

        cuda_stand_in.install()
    # The simulator polls its threads at each barrier.
    sys.setswitchinterval(1e-5)
    chosen = [name for name in CASES if not words or any(word in name for word in words)]
    wrong = []
    for name in chosen:
        print(json.dumps({name: (found := CASES[name]())}), flush=True)
        wrong += [name] * (bool(found) != (CASES[name] is one_changed_bit))
    if wrong or not chosen:
        sys.exit(f"Failed: {', '.join(wrong) or 'no case has such a name'}")
