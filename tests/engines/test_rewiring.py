"""Structural plasticity against its definition. The firmware tests hold it to sPyNNaker's bits."""

import signal
from dataclasses import replace

import numpy as np
import pytest

import neurochip as nc
from neurochip.engines.cpu.interrupts import Interrupted
from neurochip.ladder.identity import identity

LABEL = "noise -> cells"


def rewiring(steps=200, size=100, rate=0.0, dynamics=None, first=None, hints=None, **options):
    noise = nc.Population("noise", size, nc.Poisson(rate))
    cells = nc.Population("cells", size, nc.CurrExp(), hints=hints or nc.Hints())
    rule = nc.Rewiring(**{"weight": 0.5, "rows": 10, "columns": 10, "slots": 8} | options)
    first = first or nc.Listed([], [], 0.5, 1.0)
    projection = nc.Projection("noise", "cells", first, dynamics=dynamics, rewiring=rule)
    return nc.Network([noise, cells], [projection], dt=1.0, timeline=[nc.Run(steps)])


def busy(**options):
    options = {"rate": 60.0, "p_form": 1.0, "p_strong": 0.3, "delay_spread": 3.0} | options
    return rewiring(120, 200, hints=nc.Hints(neurons_per_core=64), **options)


def synapses(network, target="generic"):
    return nc.run(nc.compile(network, target)).weights(LABEL)


def assert_same(first, second):
    result = identity(first, second)
    assert result.total("compared") and not result.total("differing"), result


@pytest.mark.parametrize("target", ["generic", "spinnaker"])
def test_synapses_form_as_a_gaussian_of_the_distance_round_the_edges(target):
    found = synapses(rewiring(4000, slots=60, sigma=1.5, p_form=1.0, p_strong=0.0), target)
    down, across = (np.divmod(found.pre, 10)[k] - np.divmod(found.post, 10)[k] for k in (0, 1))
    for offsets in (down, across):
        shares = np.bincount(offsets % 10, minlength=10) / offsets.size
        wanted = np.exp(-(np.minimum(np.arange(10), 10 - np.arange(10)) ** 2) / 4.5)
        assert shares == pytest.approx(wanted / wanted.sum(), abs=0.025)


@pytest.mark.parametrize(("threshold", "removal"), [(0.5, 0.1), (0.6, 0.6)])
def test_the_slots_fill_until_removal_balances_formation(threshold, removal):
    options = {"sigma": 1e3, "p_form": 0.2, "p_weak": 0.6, "p_strong": 0.1, "slots": 20}
    found = synapses(rewiring(3000, threshold=threshold, **options))
    assert found.pre.size / 2000 == pytest.approx(0.2 / (0.2 + removal), abs=0.04)
    assert np.bincount(found.post).max() <= 20
    assert found.values == pytest.approx(0.5, rel=1e-3)


def test_new_delays_are_spread_evenly_and_pairs_need_not_repeat():
    found = synapses(rewiring(2000, p_form=1.0, delay=2.0, delay_spread=3.0, repeats=False))
    shares = np.bincount(found.delay_steps) / found.pre.size
    assert shares == pytest.approx([0, 0, 1 / 3, 1 / 3, 1 / 3], abs=0.07)
    assert np.unique(found.pre * 100 + found.post).size == found.pre.size > 500


def test_only_sources_that_fired_become_recent_partners():
    rates = np.where(np.arange(100) < 10, 200.0, 0.0)
    found = synapses(rewiring(rate=rates, partner="recent", sigma=1e3, p_form=1.0))
    assert set(found.pre) == set(range(10))


def test_synapses_that_never_change_act_and_learn_as_any_others():
    random = np.random.default_rng(0)
    first = nc.Listed(*random.integers(0, 100, (2, 300)), random.uniform(0, 3, 300), 2.0)
    rule = nc.PairSTDP(w_max=3.0, a_plus=0.2, a_minus=0.2)
    network = rewiring(rate=40.0, dynamics=rule, first=first, p_form=0.0, p_strong=0.0, slots=12)
    plain = replace(network, projections=[replace(network.projections[0], rewiring=None)])
    ours, theirs = (nc.run(x, engine="float", target="generic") for x in (network, plain))
    assert np.array_equal(ours.spikes("cells").steps, theirs.spikes("cells").steps)
    learned = np.sort(theirs.weights(LABEL).values[-1])
    assert np.sort(ours.weights(LABEL).values[-1]) == pytest.approx(learned)
    assert np.abs(learned - np.sort(first.weight)).max() > 0.1


def test_threads_cuts_checkpoints_and_files_change_no_bit(tmp_path):
    program = nc.compile(busy(partner="recent"))
    whole = nc.run(program, threads=1)
    assert whole.weights(LABEL).pre.size > 50 and len(whole.spikes("cells"))
    assert_same(whole, nc.run(program, threads=3))

    def interrupt(steps):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted):
        nc.run(program, checkpoint=tmp_path / "state", progress=interrupt)
    assert_same(whole, nc.run(program, checkpoint=tmp_path / "state"))
    nc.save_program(program, tmp_path / "a.nchip")
    nc.save_recording(nc.run(nc.load(tmp_path / "a.nchip")), tmp_path / "a.npz")
    assert_same(whole, nc.load_recording(tmp_path / "a.npz"))


def test_rewiring_goes_on_through_a_change_of_another_projection():
    network = busy()
    other = nc.Projection("noise", "cells", nc.Listed([0], [0], -0.0, 1.0), "inhibitory")
    network = replace(network, projections=[*network.projections, other])
    change = nc.Change(replace(other, synapses=nc.Listed([1], [1], -0.0, 1.0)))
    changed = replace(network, timeline=[nc.Run(50), change, nc.Run(70)])
    assert_same(nc.run(network), nc.run(changed))


def test_a_session_reads_the_synapses_of_the_moment():
    session = nc.Session(busy())
    session.advance(120)
    found, whole = session.realised(LABEL), nc.run(busy()).weights(LABEL)
    assert np.array_equal(found.pre, whole.pre) and np.array_equal(found.delay, whole.delay_steps)
    session.apply(nc.Reset())
    assert session.realised(LABEL).pre.size == 0


def test_a_comparison_of_bits_sees_one_moved_synapse():
    first = nc.run(busy())
    found = first.weights(LABEL)
    moved = {LABEL: replace(found, post=np.append(found.post[:-1], found.post[-1] + 1))}
    second = replace(first, segments=(replace(first.segments[0], weights=moved),))
    assert identity(first, second).total("differing") == 1


def changed_midway():
    network = rewiring()
    (old,) = network.projections
    new = replace(old, rewiring=replace(old.rewiring, p_form=1.0))
    return replace(network, timeline=[nc.Run(5), nc.Change(new), nc.Run(5)])


def longer_after_a_reset():
    network = rewiring(size=300)
    (old,) = network.projections
    new = replace(old, rewiring=replace(old.rewiring, delay=40.0))
    return replace(network, timeline=[nc.Run(5), nc.Reset(), nc.Change(new), nc.Run(5)])


SOFT = nc.PairSTDP(soft_potentiation=True, soft_depression=True)


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (rewiring(), {"target": "loihi2"}, "no synapses that rewire"),
        (rewiring(), {"engine": "brian2"}, "engine brian2 cannot run"),
        (rewiring(slots=0), {}, "slots is 0"),
        (rewiring(partner="last"), {}, '"random" or "recent"'),
        (rewiring(first=nc.Listed([0] * 9, [3] * 9, 0.5, 1.0)), {}, "Cell 3 starts with 9"),
        (rewiring(dynamics=nc.Stochastic()), {"target": "generic"}, "Use PairSTDP"),
        (rewiring(dynamics=SOFT), {}, "no binary"),
        (changed_midway(), {}, "Reset the network first"),
        (longer_after_a_reset(), {}, "neurons_per_core of 128"),
    ],
)
def test_what_cannot_rewire_is_refused(network, options, message):
    with pytest.raises(nc.NeurochipError, match=message):
        nc.run(network, **options)
