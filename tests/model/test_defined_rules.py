"""The defined rules against their formulas, worked out by hand for a few spikes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy import exp

import neurochip as nc
import neurochip.pynn.spynnaker as sim
from neurochip.ladder.identity import identity

# When each spike is at the synapse. The first postsynaptic one is early enough to pair with none.
PRE, POST, DELAY, START = (300, 310, 330), (200, 314, 318), 2, 0.5
TAUS = {"tau_plus": 10.0, "tau_minus": 8.0}
ALWAYS = {"pre_window": 5000.0, "post_window": 1e-3, "a_plus": 0.25}
TRIPLETS = nc.TripletSTDP(
    **TAUS, tau_x=20, tau_y=12, a_plus=0.05, a_minus=0.1, a3_plus=0.2, a3_minus=0.3
)
# The presynaptic trace at the two later postsynaptic spikes, and the reverse at the last of all.
X, Y = (exp(-0.4) + exp(-1.4)) * np.array([1, exp(-0.4)]), exp(-16 / 8) + exp(-12 / 8)
_SOFT_RISE = 0.2 * exp(-0.4) * (1 - START)
LEARNED = {
    "nearest": (
        nc.NearestPairSTDP(**TAUS, a_plus=0.2, a_minus=0.1),
        0.2 * exp(-0.4) - 0.1 * exp(-12 / 8),
    ),
    "nearest, soft": (
        nc.NearestPairSTDP(**TAUS, a_plus=0.2, a_minus=0.1, soft=True),
        _SOFT_RISE - 0.1 * exp(-12 / 8) * (START + _SOFT_RISE),
    ),
    "triplets": (
        TRIPLETS,
        0.05 * X.sum() + 0.2 * X[1] * exp(-4 / 12) - Y * (0.1 + 0.3 * (exp(-1) + exp(-1.5))),
    ),
    "vogels": (
        nc.VogelsSTDP(tau=10, eta=0.1, alpha=0.25),
        0.1 * (X.sum() + exp(-1.6) + exp(-1.2) - 3 * 0.25),
    ),
    "dual windows": (nc.RecurrentSTDP(**ALWAYS, count_plus=2), 0.25 * (1 - START)),
    "dual windows, counting on": (nc.RecurrentSTDP(**ALWAYS, count_plus=3), 0.0),
    # The second presynaptic spike closes the window that the first has opened.
    "one window": (nc.RecurrentSTDP(**ALWAYS, count_plus=1, dual=False), 0.0),
}
GATED = nc.DopamineGated(rule=nc.VogelsSTDP(tau=10, eta=1e-3, alpha=0), tau_c=200, tau_d=10)


def parts(name, rule, receptor="excitatory", weight=START):
    """A cell that only its teacher fires."""
    cell = nc.DiscreteLIF(du=1.0, dv=0.75, v_thresh=4.0)
    synapse = nc.Listed([0], [0], weight, DELAY)
    return nc.Population(name, 1, cell), [
        nc.Projection("pre", name, synapse, receptor, label=f"onto {name}", dynamics=rule),
        nc.Projection("teacher", name, nc.Listed([0], [0], 5.0, 1)),
    ]


def network_of(rules, *more, **options):
    made = [parts(name, rule, **options) for name, rule in rules.items()]
    trains = {"pre": PRE, "teacher": np.array(POST) - DELAY - 1, "other": (305, 325)}
    sources = [nc.Population(k, 1, nc.SpikeArray.from_trains([x])) for k, x in trains.items()]
    projections = [*(x for _, own in made for x in own), *more]
    return nc.Network([*sources, *(x for x, _ in made)], projections, timeline=[nc.Run(340)])


def other(name, weight, receptor="excitatory", **options):
    return nc.Projection("other", name, nc.Listed([0], [0], weight, 1), receptor, **options)


def change(name, weakens=True):
    return other(name, 0.125, dynamics=nc.WeightChange(projection=f"onto {name}", weakens=weakens))


def everything():
    rules = {name: rule for name, (rule, _) in LEARNED.items()}
    rules |= {"gated": GATED, "changed": nc.Changeable(w_min=0.3)}
    doses = other("gated", 1.5, "reward"), other("gated", 0.5, "punishment")
    return network_of(rules, *doses, change("changed"))


def final(recording, name):
    return recording.weights(f"onto {name}").values[-1, 0]


@pytest.mark.parametrize(
    ("target", "engine", "error"),
    [("generic", "emulator", 2e-5), ("spinnaker", "brian2", 2e-5), ("spinnaker", "emulator", 3e-3)],
)
def test_each_rule_learns_what_its_formula_says(target, engine, error):
    recording = nc.run(everything(), target=target, engine=engine)
    for name, (_, wanted) in LEARNED.items():
        assert final(recording, name) - START == pytest.approx(wanted, abs=error), name
    assert final(recording, "changed") == pytest.approx(0.3, abs=error)
    if error > 1e-3:
        return  # SpiNNaker's tables of the decays are too coarse for so short a stretch.
    times = np.arange(300, 340, 0.001)
    jumps = zip((314, 318, 330), (*X, exp(-1.6) + exp(-1.2)), strict=True)
    eligibility = sum(1e-3 * x * exp((t - times) / 200) * (times > t) for t, x in jumps)
    dopamine = sum(exp((t - times) / 10) * (times > t) for t in (306, 326))
    wanted = (eligibility * dopamine).sum() * 0.001
    assert final(recording, "gated") - START == pytest.approx(wanted, abs=error)


def test_an_inhibitory_current_learns_by_its_magnitude():
    rule, wanted = LEARNED["vogels"]
    network = network_of({"cell": rule}, receptor="inhibitory", weight=-START)
    assert final(nc.run(network, target="generic"), "cell") == pytest.approx(-START - wanted, 1e-4)


def test_vogels_rule_wraps_on_spinnaker_as_its_finding_says():
    network = network_of({"cell": nc.VogelsSTDP(tau=1, eta=0.2, alpha=1, w_max=0.6)})
    program = nc.compile(network)
    assert any(x.severity == "warning" and "wraps round" in x.message for x in program.findings)
    assert final(nc.run(program), "cell") > 0.6
    assert final(nc.run(network, target="generic"), "cell") == 0


@pytest.mark.parametrize("target", ["spinnaker", "generic"])
def test_a_stored_program_and_a_copied_session_learn_the_same(target, tmp_path):
    program = nc.compile(everything(), target)
    nc.save_program(program, tmp_path / "rules.nchip")
    wanted = nc.run(program)
    assert not identity(wanted, nc.run(nc.load(tmp_path / "rules.nchip"))).differing
    session = nc.Session(everything(), target=target)
    session.advance(306)
    session = session.copy()
    session.apply(nc.Change(nc.Population("late", 1, nc.CurrExp())))
    session.advance(34)
    for label, weights in session.weights().items():
        assert weights.values[-1] == wanted.weights(label).values[-1], label


@pytest.mark.parametrize(
    ("network", "words"),
    [
        (network_of({"a": nc.PairSTDP()}, change("a")), "no projection that is Changeable"),
        (network_of({"a": nc.Changeable(), "b": None}, replace(change("a"), post="b")), "target"),
        (network_of({"a": nc.DopamineGated(rule=nc.Hebbian())}), "gates a Hebbian"),
        (network_of({"a": nc.VogelsSTDP(tau=-1)}), "tau is -1"),
    ],
)
@pytest.mark.parametrize("target", ["spinnaker", "generic"])
def test_what_is_not_valid_is_named(network, words, target):
    with pytest.raises(nc.ModelError, match=words):
        nc.compile(network, target)


@pytest.mark.parametrize(
    ("rule", "cell", "words"),
    [
        (nc.DopamineGated(rule=TRIPLETS), nc.CurrExp(), "gates a TripletSTDP"),
        (nc.RecurrentSTDP(dual=False, count_plus=9), nc.CurrExp(), "four bits"),
        (nc.RecurrentSTDP(pre_window=9000), nc.CurrExp(), "wrap at 65,536"),
        (nc.RecurrentSTDP(dual=False), nc.CondExp(), "only in a binary for IF_curr_exp"),
        (nc.Changeable(), nc.CurrAlpha(), "only in a binary for IF_curr_exp"),
    ],
)
def test_what_spinnaker_has_no_binary_for_is_refused(rule, cell, words):
    network = network_of({"cell": rule}).changed(())
    cells = [replace(x, cell=cell) if x.label == "cell" else x for x in network.populations]
    with pytest.raises(nc.Refusal, match=words):
        nc.compile(replace(network, populations=cells))
    nc.compiler.discretize(replace(network, populations=cells), "generic")


def test_a_description_switches_a_rule_off_and_only_that_one(tmp_path):
    (chip := tmp_path / "chip.toml").write_text(
        'base = "generic"\n[features]\ntriplet_stdp = false'
    )
    with pytest.raises(nc.Refusal, match="'triplet_stdp' off") as refused:
        nc.compile(network_of({"a": TRIPLETS, "b": nc.VogelsSTDP()}), str(chip))
    assert "Vogels" not in str(refused.value)


def test_spynnakers_parameters_keep_their_meaning():
    sim.setup(1.0)
    cells, extra = type("Cells", (), {"modulation": {}}), sim.extra_models

    def rule(timing, dependence):
        mechanism = sim.STDPMechanism(timing, dependence)
        given = {name: x.base_value for name, x in mechanism.parameter_space.items()}
        return mechanism.dynamics(given, cells)

    timing = extra.PfisterSpikeTriplet(1, 2, 3, 4, 0.5, 0.25)
    found = rule(timing, extra.WeightDependenceAdditiveTriplet(0.5, 4, A3_minus=0.125)).parameters
    assert [*map(float, found.values())] == [0.5, 4, 1, 2, 3, 4, 2, 1, 0.04, 0.5]
    found = rule(extra.Vogels2011Rule(0.2, 7, 0.05), sim.AdditiveWeightDependence(0, 3)).parameters
    assert found == {"w_min": 0, "w_max": 3, "tau": 7, "eta": 0.05, "alpha": 0.2}
    found = rule(
        extra.RecurrentRule(-4, 2, 9, dual_fsm=False), sim.MultiplicativeWeightDependence()
    )
    assert (found.count_minus, found.count_plus, found.pre_window, found.dual) == (4, 2, 9, False)
    with pytest.raises(nc.Refusal, match="WeightDependenceAdditiveTriplet"):
        rule(timing, sim.AdditiveWeightDependence())
    sim.end()
