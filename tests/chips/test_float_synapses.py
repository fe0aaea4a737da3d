"""Each float kernel of a changing synapse against its integer one, on every target that has it.

A teacher makes the same cells fire in both, so they see the same spikes. Traces last a few steps,
so that a step too many or a change of order moves the updates by a fifth.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

import neurochip as nc
from neurochip.chips.loihi.learning import RULES
from neurochip.compiler import discretize
from neurochip.compiler.losses import Unsupported
from neurochip.compiler.mechanisms import MECHANISMS
from neurochip.compiler.registry import named_target, target_names
from neurochip.model.dynamics import Dynamics

SIZE, SLOTS, SAMPLES = 200, 400, 20
EACH = np.arange(SIZE)
# By chip family, the largest RMS error and the largest bias, as shares of the signal. Loihi rounds
# its traces and its 8-bit weights at random, so only its means can be held closely.
TOLERANCES = {"generic": (1e-3, 1e-3), "spinnaker": (0.03, 0.015), "loihi": (0.4, 0.07)}


class Case(NamedTuple):
    rule: Dynamics
    # The weight of a reward and of a punishment, if there are any.
    dose: float = 0.0
    # Events reach the synapses only in every so many steps.
    grid: int = 1
    changes: tuple[Dynamics, ...] = ()


PAIRS = {"tau_plus": 4.0, "tau_minus": 3.0}
SOFT = {"a_plus": 0.25, "a_minus": 0.25, "soft_potentiation": True, "soft_depression": True}
TRACES = {"tau_trace": 4.0, "tau_d": 4.0, "full_rate": 250.0}
RELEASE = {"U": 0.3, "tau_rec": 8.0, "tau_facil": 5.0}
SLOW = {"tau_plus": 40.0, "tau_minus": 30.0, "tau_c": 200.0, "tau_d": 40.0}
TRIPLETS = {"tau_plus": 16, "tau_minus": 12, "tau_x": 24, "tau_y": 32, "a_minus": 0.02}
WINDOWS = {"pre_window": 8, "post_window": 6, "count_plus": 2, "count_minus": 2}
ELIGIBLE = nc.PairSTDP(tau_plus=40, tau_minus=30, w_max=0.1, **SOFT)
STRENGTHENS, WEAKENS = (nc.WeightChange(projection="pre's", weakens=x) for x in (False, True))
CASES = {
    "PairSTDP": Case(nc.PairSTDP(**PAIRS, a_plus=0.08, a_minus=0.1)),
    "PairSTDP soft": Case(nc.PairSTDP(**PAIRS, **SOFT)),
    "PairSTDP sequential": Case(nc.PairSTDP(**PAIRS, a_plus=0.08, a_minus=0.1, sequential=True)),
    # SpiNNaker's table of the eligibility's decay has an entry for every 16 steps.
    "DopamineSTDP": Case(nc.DopamineSTDP(**SLOW, a_plus=0.02, a_minus=0.01), 0.125, grid=16),
    "NearestPairSTDP": Case(nc.NearestPairSTDP(**PAIRS, a_plus=0.08, a_minus=0.08)),
    # Its tables of the slow traces have an entry for every 4 steps.
    "TripletSTDP": Case(nc.TripletSTDP(**TRIPLETS, a3_plus=0.04, a3_minus=0.03), grid=4),
    "VogelsSTDP": Case(nc.VogelsSTDP(tau=4.0, eta=0.03, alpha=0.3)),
    "RecurrentSTDP": Case(nc.RecurrentSTDP(**WINDOWS, a_plus=0.2, a_minus=0.2)),
    "DopamineGated": Case(nc.DopamineGated(rule=ELIGIBLE, tau_c=200, tau_d=40), 0.125, grid=16),
    "Changeable": Case(nc.Changeable(), changes=(STRENGTHENS, WEAKENS)),
    "Hebbian": Case(nc.Hebbian(both=0.1, pre=-0.01, post=-0.01, **TRACES)),
    "Hebbian modulated": Case(nc.Hebbian(both=0.2, pre=-0.02, modulated=True, **TRACES), 0.5),
    "PES": Case(nc.PES(step=0.1, d_max=2.0, **TRACES), 0.5),
    "PES bcm": Case(nc.PES(step=0.05, bcm=0.2, d_max=2.0, tau_mean=120.0, **TRACES), 0.5),
    "TsodyksMarkram": Case(nc.TsodyksMarkram(**RELEASE)),
    "Quantal": Case(nc.Quantal(**RELEASE, sites=3)),
    "Stochastic": Case(nc.Stochastic(p=0.4)),
}
DELAY = 4


@cache
def network_of(name):
    """A synapse onto each cell, which is too weak to make it fire or to keep it from firing."""
    (rule, dose, grid, changes), rng = CASES[name], np.random.default_rng(1)
    cell = nc.DiscreteLIF(du=1.0, dv=0.75, v_thresh=2.0)
    populations, projections = [nc.Population("post", SIZE, cell, record=("spikes", "v"))], []

    def feed(label, chance, early, weight, delay, receptor="excitatory", **options):
        slots, neurons = np.nonzero(rng.random((SLOTS - 10, SIZE)) < chance)
        spikes = nc.SpikeArray(neurons, (slots + 10) * grid - early)
        populations.append(nc.Population(label, SIZE, spikes))
        synapses = nc.Listed(EACH, EACH, weight, delay)
        projections.append(
            nc.Projection(label, "post", synapses, receptor, label=f"{label}'s", **options)
        )

    every = SLOTS * grid // SAMPLES if rule.learns else None
    feed("pre", 0.08, 0, 0.5, DELAY, dynamics=rule, sample_every=every)
    feed("teacher", 0.05, DELAY + 1, 3.0, 1)
    for receptor in ("reward", "punishment") if dose else ():
        feed(receptor, 0.05, DELAY, dose, 1, receptor)
    for change in changes:
        feed(f"weakens {change.weakens}", 0.05, 0, 0.03, 1, dynamics=change)
    return nc.Network(populations, projections, dt=1.0, timeline=[nc.Run(SLOTS * grid)])


def has(target, name):
    try:
        discretize(network_of(name), target)
    except nc.Refusal as refusal:
        # Several projections that a target lacks make one refusal of the plain kind.
        if isinstance(refusal, Unsupported) or "The target has no WeightChange" in str(refusal):
            return False
        raise
    return True


@pytest.mark.parametrize(
    ("target", "name"), [(x, name) for x in target_names() for name in CASES if has(x, name)]
)
def test_a_float_kernel_follows_its_integer_one(target, name):
    options = {"target": target, "threads": 1}
    runs = [nc.run(network_of(name), engine=x, **options) for x in ("float", "emulator")]
    spikes = [(x.spikes("post").steps, x.spikes("post").neurons) for x in runs]
    assert np.array_equal(*spikes)
    signals = {"what arrives": [x.trace("post").values for x in runs]}
    if CASES[name].rule.learns:
        weights = [x.weights("pre's").values for x in runs]
        assert weights[0][-1].std() > 0.05, "too little is learned"
        signals["the updates"] = [np.diff(x, axis=0) for x in weights]
    most_error, most_bias = TOLERANCES[named_target(target).family]
    for what, (wanted, found) in signals.items():
        assert np.linalg.norm(found - wanted) / np.linalg.norm(wanted) < most_error, what
        assert abs(np.vdot(found, wanted) / np.vdot(wanted, wanted) - 1) < most_bias, what


def test_every_kind_of_synapse_has_a_case():
    kinds = [x for x in map(nc.__getattr__, nc.__all__) if isinstance(x, type)]
    changing = {x for x in [*kinds, *MECHANISMS, *RULES] if issubclass(x, Dynamics)}
    # A LavaRule has one step for both engines, which is checked against Lava.
    assert changing - {nc.SynapseEquations, nc.LavaRule} == {
        type(x) for case in CASES.values() for x in (case.rule, *case.changes)
    }
