"""Each float kernel of a cell against its integer one, on every target that has the cell.

Both run freely on the same input, with time constants of a few steps. A step too many, or a change
of order, then moves a variable by a tenth of its range, and rounding by a few thousandths at most.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

import neurochip as nc
from neurochip.chips.generic import arithmetic as generic
from neurochip.chips.generic.neurons import KINDS
from neurochip.chips.loihi import arithmetic as loihi
from neurochip.chips.loihi import atrlif
from neurochip.chips.spinnaker.neurons import DESIGNS
from neurochip.compiler import discretize, quantize
from neurochip.compiler.mechanisms import MECHANISMS
from neurochip.compiler.registry import named_target, quantizer_of, target_names
from neurochip.model.cells import Cell
from neurochip.model.equations import Defined
from neurochip.model.lava_cells import LavaCell

SIZE, STEPS, DT = 200, 40, 0.5
EACH = np.arange(SIZE)
# What the compiler does to make up for a chip's biases is not the kernels' doing.
SCALES = {"*": {"compensate": 0}}
# By chip family, the largest error as a share of a variable's range.
TOLERANCES = {"generic": 1e-4, "spinnaker": 2e-3, "loihi": 6e-3}


class Case(NamedTuple):
    cell: Cell
    # For each receptor.
    weights: tuple[float, ...]


def spread(low, high):
    return np.linspace(low, high, SIZE)


LEAKY = {"cm": 0.25, "v_rest": -65.0, "v_reset": -68.0, "v_thresh": -52.0}
LEAKY |= {"tau_m": 2.0 + EACH % 4, "tau_refrac": EACH % 5 * DT, "i_offset": spread(0.5, 1.2)}
# Loihi takes another kernel if the two currents are unlike, or are recorded apart.
ALIKE = LEAKY | {"tau_syn_E": 1.5, "tau_syn_I": 1.5}
UNLIKE = LEAKY | {"tau_syn_E": 1.0, "tau_syn_I": 2.0}
ADAPTING = {"tau_ca2": 2.5, "i_alpha": 0.75}
QUADRATIC = {"a": 0.05 * (1 + EACH % 4), "b": 0.25, "c": -60.0, "d": 4.0}
CONDUCTING = {"i_offset": spread(10, 20), "tau_syn_E": 1.0, "tau_syn_I": 2.0}
GATING = {"tau_syn_E": 4.0, "tau_syn_E2": 0.4, "i_offset": spread(1.0, 1.8)}
SAMPLING = {"tau_refrac": EACH % 4 * DT, "bias": spread(-0.2, 0.6)}
DISCRETE = {"du": 0.5, "dv": 0.25, "v_thresh": 1.0, "v_reset": -0.25, "i_offset": spread(0, 0.2)}
CASES = {
    "CurrExp": Case(nc.CurrExp(**UNLIKE), (4, -1.5)),
    "CurrExp alike": Case(nc.CurrExp(**ALIKE), (4, -1.5)),
    "CurrAlpha": Case(nc.CurrAlpha(**UNLIKE), (2, -0.5)),
    "CurrDelta": Case(nc.CurrDelta(**LEAKY), (12, -6)),
    "CurrDelta after_leak": Case(nc.CurrDelta(**LEAKY, after_leak=True), (12, -6)),
    "AdaptiveCurrExp": Case(nc.AdaptiveCurrExp(**UNLIKE, **ADAPTING), (4, -1.5)),
    "AdaptiveCurrExp alike": Case(nc.AdaptiveCurrExp(**ALIKE, **ADAPTING), (4, -1.5)),
    "CondExp": Case(nc.CondExp(**UNLIKE), (0.08, 0.08)),
    "CondExp held_force": Case(nc.CondExp(**UNLIKE, held_force=True), (0.08, 0.08)),
    "CondAlpha": Case(nc.CondAlpha(**UNLIKE), (0.04, 0.04)),
    "Izhikevich": Case(nc.Izhikevich(**QUADRATIC, i_offset=spread(0.01, 0.02)), (10, -5)),
    "IzhikevichExp": Case(
        nc.IzhikevichExp(**QUADRATIC, i_offset=spread(10, 20), tau_syn_E=1.0, tau_syn_I=2.0),
        (10, -5),
    ),
    "DualCurrExp": Case(nc.DualCurrExp(**UNLIKE, tau_syn_E2=3.0), (4, 1, -1.5)),
    "MotionDetector": Case(nc.MotionDetector(**UNLIKE | GATING, scaling_factor=3.0), (1, 2, -1.5)),
    "IzhikevichCond": Case(nc.IzhikevichCond(**QUADRATIC, **CONDUCTING), (0.15, 0.15)),
    "IzhikevichDualCond": Case(
        nc.IzhikevichDualCond(**QUADRATIC, **CONDUCTING, tau_syn_E2=3.0), (0.15, 0.05, 0.15)
    ),
    "AdaptiveCurrDelta": Case(nc.AdaptiveCurrDelta(**LEAKY, **ADAPTING), (12, -6)),
    "TruncatingIF": Case(
        nc.TruncatingIF(cm=0.5, tau_refrac=EACH % 5 * DT, i_offset=spread(0.011, 0.1)), (0.6, -0.4)
    ),
    "StochasticCondExp": Case(nc.StochasticCondExp(**UNLIKE, du_th=2.0, tau_th=0.5), (0.08, 0.08)),
    "StochasticCurrDelta": Case(nc.StochasticCurrDelta(**LEAKY, p_thresh=0.4), (12, -6)),
    "StochasticExp": Case(nc.StochasticExp(tau=1.5 + EACH % 4, bias=spread(-2, 0)), (1.7, -1.2)),
    "StochasticExpIF": Case(nc.StochasticExpIF(**SAMPLING, v_reset=-1.0), (1.7, -1.2)),
    "StochasticSigmoid": Case(nc.StochasticSigmoid(**SAMPLING, alpha=2.0), (1.7, -1.2)),
    "ATRLIF": Case(nc.ATRLIF(delta_i=0.5, delta_v=0.25, delta_theta=0.125, bias=1.0), (8, -4)),
    "LoihiLIF": Case(nc.LoihiLIF(2047, 1024, 400, 2000, refractory=1 + EACH % 4), (254, -128)),
    "MultiSpikeLIF": Case(nc.MultiSpikeLIF(**DISCRETE, max_spikes=2, subtracts=EACH % 2), (3, -1)),
    **{
        kind.__name__: Case(kind(**DISCRETE), (1, -0.5))
        for kind in (
            nc.DiscreteLIF,
            nc.SubtractingLIF,
            nc.DelayedSubtractingLIF,
            nc.DoublingLIF,
            nc.DelayedResetLIF,
            nc.NonResettingLIF,
        )
    },
}
# Cells that stay exactly at their threshold, with that voltage.
TIES = {
    "CurrExp": (nc.CurrExp(v_rest=-50.0, v_thresh=-50.0), -50.0),
    "DiscreteLIF": (nc.DiscreteLIF(dv=0.0, v_thresh=1.0), 1.0),
    "MultiSpikeLIF": (nc.MultiSpikeLIF(dv=0.0, v_thresh=1.0), 1.0),
    "ATRLIF": (nc.ATRLIF(delta_v=0.0, theta_0=4.0, theta_step=2.0), 4.0),
    "LoihiLIF": (nc.LoihiLIF(dv=0, vth=10), 640),
}


def has(target, cell):
    """In a kernel of its own."""
    if isinstance(cell, Defined):
        return named_target(target).family == "spinnaker"
    try:
        quantizer_of(named_target(target)).stepped(nc.Population("cells", SIZE, cell), DT)
    except nc.Refusal:
        return False
    return True


def supported(cases):
    return [(x, name) for x in target_names() for name, (cell, _) in cases.items() if has(x, cell)]


def variables_of(name):
    return ("v", "isyn") if name.endswith("alike") else CASES[name].cell.variables


@cache
def network_of(name):
    """Each neuron has a source of its own on each receptor."""
    (cell, weights), rng = CASES[name], np.random.default_rng(1)
    populations = [nc.Population("cells", SIZE, cell, record=("spikes", *variables_of(name)))]
    projections = []
    for receptor, weight in zip((x.name for x in cell.receptors), weights, strict=True):
        steps, neurons = np.nonzero(rng.random((STEPS, SIZE)) < 0.1)
        populations.append(nc.Population(receptor, SIZE, nc.SpikeArray(neurons, steps * DT)))
        synapses = nc.Listed(EACH, EACH, weight, DT)
        projections.append(nc.Projection(receptor, "cells", synapses, receptor))
    return nc.Network(populations, projections, dt=DT, timeline=[nc.Run(STEPS * DT)])


def in_floats_and_integers(network, target):
    options = {"target": target, "scales": SCALES, "allow": ["alpha-overlap"], "threads": 1}
    return [nc.run(network, engine=engine, **options) for engine in ("float", "emulator")]


def counts_of(recording):
    spikes, counts = recording.spikes("cells"), np.zeros((STEPS + 1, SIZE), int)
    np.add.at(counts, (spikes.steps, spikes.neurons), 1)
    return counts


@pytest.mark.parametrize(("target", "name"), supported(CASES))
def test_a_float_kernel_follows_its_integer_one(target, name):
    family = named_target(target).family
    floats, integers = in_floats_and_integers(network_of(name), target)
    counts = counts_of(floats)
    assert (counts.sum(axis=0) >= 2).mean() > 0.3, "too few cells come back from a reset"
    # Rounding decides a near miss of the threshold, and that neuron then goes its own way.
    together = np.cumsum(counts != counts_of(integers), axis=0) == 0
    assert together[-1].mean() > 0.85
    tolerance, share = TOLERANCES[family], 1.0
    if family == "spinnaker" and name.startswith("Izhikevich"):
        # Its 0.04 is 0.040009, and the upswing of a spike magnifies what that adds.
        tolerance, share = 6e-3, 0.9
    for variable in variables_of(name):
        wanted, found = (x.trace("cells", variable).values for x in (floats, integers))
        errors = np.abs(found - wanted)[together] / np.ptp(wanted)
        assert np.quantile(errors, share) < tolerance, variable


@pytest.mark.parametrize(("target", "name"), supported(TIES))
def test_both_kernels_decide_a_tie_with_the_threshold_alike(target, name):
    cell, v = TIES[name]
    cells = nc.Population("cells", 1, cell, initial={"v": v})
    network = nc.Network([cells], dt=DT, timeline=[nc.Run(DT)])
    floats, integers = in_floats_and_integers(network, target)
    assert len(floats.spikes("cells")) == len(integers.spikes("cells"))


def test_every_kind_of_cell_has_a_case():
    kinds = [x for x in map(nc.__getattr__, nc.__all__) if isinstance(x, type)]
    neurons = {x for x in [*kinds, *MECHANISMS, *KINDS, *DESIGNS] if getattr(x, "receptors", ())}
    # Both kinds of code for a defined cell without a kernel come from the same trees.
    # Lava's further cells have one step for both engines, which is checked against Lava.
    neurons = {x for x in neurons if x in DESIGNS or not issubclass(x, Defined | LavaCell)}
    assert neurons - {nc.Rate} == {type(case.cell) for case in CASES.values()}
    assert all(any(getattr(x.cell, name, 0) for x in CASES.values()) for name in generic.OPTIONS)


def test_the_cases_reach_every_kernel_in_the_tables_of_the_chips():
    reached = set()
    for target, name in supported(CASES):
        stepped = discretize(network_of(name), target, ["alpha-overlap"], SCALES)
        for stage in stepped, quantize(stepped, SCALES, ["alpha-overlap"]):
            reached.add(stage.circuits[0].groups["cells"].rule.name)
    kernels = [*loihi.RULES.values(), *loihi.FLOATS.values(), atrlif.INTEGER, atrlif.FLOAT]
    kernels += [x for design in DESIGNS.values() for x in (design.rule, design.twin)]
    assert {kernel.name for kernel in kernels} <= reached
