"""What the compiler does with a network's tuning."""

from dataclasses import replace

import numpy as np
import pytest
from networks import differing

import neurochip as nc
from neurochip.compiler import discretize, quantize
from neurochip.compiler import discretizer as discretizing
from neurochip.compiler.sum_keeping import sum_keeper
from neurochip.model.connectivity import Held, Synapses, joined
from neurochip.model.segments import join

PRE, POST = 60, 20
LINK, LOOP = "in -> cells", "cells -> cells"
RNG = np.random.default_rng(0)
PATTERNS = 5 * np.column_stack([RNG.uniform(0, 2, PRE), RNG.normal(size=PRE)])
EVERYTHING = {
    "in": nc.Adjustment(patterns=PATTERNS),
    "cells": nc.Adjustment(threshold=0.97),
    LINK: nc.Adjustment(gain=1.02, keep_sums=True, clip=0.9, peak_input=4.0, steady_input=0.5),
    LOOP: nc.Adjustment(added_steps=1, keep_sums=True),
}
BY_NEURON = EVERYTHING | {"cells": nc.Adjustment(threshold=0.97, scales=[1, 0.5] * (POST // 2))}


def differ(first, second):
    return differing(first.segments, second.segments)


def network(tuning=None, weight=None):
    weight = weight or nc.Uniform(0.0, 0.2)
    return nc.Network(
        [
            nc.Population("in", PRE, nc.Poisson(rate=50.0)),
            nc.Population("cells", POST, nc.CurrExp(), record=("spikes", "v")),
        ],
        [
            nc.Projection("in", "cells", nc.AllToAll(PRE, POST, weight=weight, delay=1.0)),
            nc.Projection("cells", "cells", nc.AllToAll(POST, POST, weight=0.013, delay=2.0)),
        ],
        timeline=[nc.Run(80.0)],
        tuning=tuning or {},
    )


def errors_in_levels(tuning, target="loihi2"):
    """By sender and neuron, at 4 bits."""
    quantized = quantize(discretize(network(tuning), target), {"*": {"bits": 4, "compensate": 0}})
    (circuit,), wanted = quantized.circuits, network().projections[0].synapses.gather().weight
    stored = circuit.pathways[LINK].synapses.gather().weight
    unit, step = np.max(circuit.groups["cells"].weight_units[0]), np.gcd.reduce(stored)
    return ((stored - wanted / unit) / step).reshape(PRE, POST)


@pytest.mark.parametrize("target", ["loihi2", "generic"])
def test_each_neuron_keeps_its_summed_input_for_little_more_error_in_each_weight(target):
    nearest = errors_in_levels({}, target)
    kept = errors_in_levels({LINK: nc.Adjustment(keep_sums=True)}, target)
    assert np.abs(nearest.sum(axis=0)).max() > 3
    assert np.abs(kept.sum(axis=0)).max() < 1
    assert np.abs(kept).max() < 1
    assert kept.std() < 1.15 * nearest.std()


def test_patterns_keep_the_sums_that_they_weigh():
    plain = {LINK: nc.Adjustment(keep_sums=True)}
    weighted = errors_in_levels(plain | {"in": nc.Adjustment(patterns=PATTERNS)})
    before, after = (np.std(PATTERNS.T @ x, axis=1) for x in (errors_in_levels(plain), weighted))
    assert (after < 0.6 * before).all()


@pytest.mark.parametrize("patterns", [None, PATTERNS])
def test_the_blocks_of_a_stream_do_not_matter_and_exact_weights_stay(patterns):
    whole = network().projections[0].synapses.gather()
    whole = whole._replace(weight=np.where(whole.pre % 3, whole.weight, whole.pre % 2 * 0.06))
    cuts = (np.split(column, [1, 77, 77, 900]) for column in whole)
    one, many = (
        joined([*map(sum_keeper(Held(blocks), np.full(POST, 0.02), 8, patterns), blocks)]).weight
        for blocks in ((whole,), tuple(map(Synapses, *cuts)))
    )
    assert np.array_equal(one, many)
    assert np.allclose(one[whole.pre % 3 == 0], whole.weight[whole.pre % 3 == 0])


def test_a_streamed_tuning_gives_the_bits_of_a_held_one(monkeypatch):
    held = nc.run(network(EVERYTHING), target="loihi2")
    monkeypatch.setattr(discretizing, "HELD_SYNAPSES", 0)
    assert not differ(held, nc.run(network(EVERYTHING), target="loihi2", neurons_per_core=7))
    assert differ(held, nc.run(network(), target="loihi2"))


def test_weights_that_become_zero_are_refused_even_if_their_sum_is_kept():
    def compiled(tuning):
        return nc.compile(network(tuning, 2e-6), "spinnaker", scales={"*": {"compensate": 0}})

    with pytest.raises(nc.Refusal, match="became zero"):
        compiled({LINK: nc.Adjustment(keep_sums=True)})


def test_scales_by_neuron_change_thresholds_and_keep_the_voltages():
    halves = {"cells": nc.Adjustment(scales=[1, 0.5] * (POST // 2))}
    program = nc.compile(network(halves).with_duration(10.0), "loihi2")
    thresholds = program.quantized.circuits[0].groups["cells"].constants["threshold"]
    assert thresholds[0] / thresholds[1] == pytest.approx(2, abs=1e-3)
    chip, floats = (nc.run(x).trace("cells").values for x in (program, program.stepped))
    assert np.ptp(floats) > 3
    assert np.allclose(chip, floats, atol=0.05)


def test_a_measured_range_gives_a_finer_scale():
    def shift(tuning):
        return nc.compile(network(tuning)).quantized.scales["cells"]["excitatory_shift"]

    assert shift({LINK: nc.Adjustment(peak_input=0.5)}) < shift({})


def test_every_adjustment_is_a_finding_and_survives_a_program_file(tmp_path):
    program = nc.compile(network(BY_NEURON), "loihi2")
    told = [item for item in program.findings if item.code.startswith("tuned-")]
    assert len(told) == sum(len(own.settings) for own in BY_NEURON.values()) == 10
    nc.save_program(program, tmp_path / "tuned.nchip")
    read = nc.load(tmp_path / "tuned.nchip")
    assert read.findings == program.findings
    assert not differ(nc.run(read), nc.run(program))


def test_a_comparison_judges_a_tuned_chip_against_the_model_as_written():
    astray = network({LINK: nc.Adjustment(gain=1.5)})
    tuned, plain = (nc.compare(x, "loihi2", reference=None, repeats=0) for x in (astray, network()))
    assert not differ(tuned.rungs[0].recording, plain.rungs[0].recording)
    assert plain.passed
    assert not tuned.passed


def test_a_session_applies_the_tuning_to_a_later_change():
    tuned = network(EVERYTHING)
    slower = replace(tuned.populations[1], cell=nc.CurrExp(tau_refrac=3.0))
    with_change = replace(tuned, timeline=[nc.Run(40.0), nc.Change(slower), nc.Run(40.0)])
    session = nc.Session(replace(tuned, timeline=()))
    first = session.advance(40.0)
    session.apply(nc.Change(slower))
    whole = join([first, session.advance(40.0)])
    assert not differing([whole], nc.run(with_change).segments)


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ({"cell": nc.Adjustment(threshold=0.9)}, "label in the tuning"),
        ({"cells": nc.Adjustment(gain=1.1)}, "setting of a projection"),
        ({"in": nc.Adjustment(threshold=0.9)}, "no threshold"),
        ({LINK: nc.Adjustment(gain=float("nan"))}, "from 0.25 to 4"),
        ({LINK: nc.Adjustment(gain="high")}, "from 0.25 to 4"),
        ({LINK: nc.Adjustment(added_steps=1.5)}, "whole number"),
        ({LINK: nc.Adjustment(added_steps=10_000)}, "longest delay"),
        ({"in": nc.Adjustment(patterns=PATTERNS[1:])}, "60 short rows"),
        (BY_NEURON, "share their scales"),
    ],
)
def test_a_tuning_that_does_not_apply_is_refused(tuning, message):
    with pytest.raises(nc.ModelError, match=message):
        nc.compile(network(tuning), "spinnaker")
