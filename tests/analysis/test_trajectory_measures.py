import importlib.util
import json
import tracemalloc
from itertools import groupby

import numpy as np
import pytest
from analysis import pyunicorn_figures

import neurochip as nc
from neurochip.analysis import (
    analyse,
    dfa,
    embed,
    find_attractors,
    fuzzy_symbols,
    plot_dynamics,
    recurrence,
    sample_entropy,
    trajectory,
)

CASES = pyunicorn_figures.cases()
ORDER, STAYS = [0, 1, 2, 0, 1, 3, 0], [60, 100, 40, 80, 120, 50, 70]
PATTERNS = np.kron(np.eye(4), np.ones(5))


def wandering(noise=0.1):
    states = np.repeat(PATTERNS[ORDER], STAYS, axis=0)
    return states + np.random.default_rng(0).normal(0, noise, states.shape)


@pytest.mark.parametrize("name", CASES)
def test_recurrence_measures_equal_pyunicorns(name):
    series, embedding, metric, threshold, shortest = CASES[name]
    theirs = json.loads(pyunicorn_figures.STORED.read_text())[name]
    if importlib.util.find_spec("pyunicorn"):
        assert pyunicorn_figures.measured(*CASES[name]) == pytest.approx(theirs)
    states = embed(series, *embedding) if embedding else series
    for scale, same in ((1.0, True), (1.01, False)):
        found = recurrence(states, scale * threshold, metric=metric, min_length=shortest)
        assert (found.measures() == pytest.approx(theirs, rel=1e-7)) == same


@pytest.mark.parametrize("theiler", [0, 1, 5])
def test_lines_equal_those_of_the_whole_matrix(theiler):
    x = np.random.default_rng(1).normal(size=90).cumsum()
    kept = np.abs(np.subtract.outer(*[np.arange(90)] * 2)) >= theiler
    plot = (np.abs(np.subtract.outer(x, x)) < 1.5) & kept

    def lines(rows):
        lengths = [len(list(run)) for row in rows for on, run in groupby(row) if on]
        return np.bincount(lengths, minlength=91).tolist()

    found = recurrence(x, 1.5, theiler=theiler)
    assert found.verticals.tolist() == lines(plot.T)
    assert found.diagonals.tolist() == lines(plot.diagonal(k) for k in range(-89, 90) if k)
    assert found.rate == plot.sum() / kept.sum()
    assert np.array_equal(found.image, plot)


def test_a_long_plot_is_never_held_whole():
    x = np.random.default_rng(2).normal(size=8000)
    tracemalloc.start()
    found = recurrence(x, rate=0.05)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2 * 0.7
    assert found.rate == pytest.approx(0.05, rel=0.1)
    assert found.determinism == pytest.approx(1 - (1 - found.rate) ** 2, abs=0.01)


def test_dfa_of_white_and_brownian_noise():
    white = np.random.default_rng(3).normal(size=20_000)
    assert dfa(white).exponent == pytest.approx(0.5, abs=0.05)
    assert dfa(white.cumsum()).exponent == pytest.approx(1.5, abs=0.05)
    assert dfa(white + np.arange(20_000) / 100, order=2).exponent == pytest.approx(0.5, abs=0.05)


def test_sample_entropy_equals_a_count_of_all_pairs():
    x = np.random.default_rng(4).normal(size=300)
    near = np.abs(np.subtract.outer(x, x)) <= 0.2 * x.std()
    two = near[:-2, :-2] & near[1:-1, 1:-1]
    expected = np.log((two.sum() - 298) / ((two & near[2:, 2:]).sum() - 298))
    assert sample_entropy(x) == pytest.approx(expected)
    assert sample_entropy(np.tile([0, 1, 5], 50)) == 0


def test_embedding_looks_back():
    found = embed(trajectory(np.arange(6), dt=2.0), 3, 2)
    assert found.values.tolist() == [[4, 2, 0], [5, 3, 1]]
    assert found.times.tolist() == [8, 10]
    # The autocorrelation of a sine is its cosine, which falls to 1/e at 1.194.
    assert embed(np.sin(np.arange(5000) / 10), 2).start == 12


@pytest.mark.parametrize("noise", [0.0, 0.1, 0.3])
def test_attractors_are_found_without_patterns(noise):
    found = find_attractors(trajectory(wandering(noise), dt=2.0))
    assert [visit.attractor for visit in found.visits] == ORDER
    assert found.dwell_times() == pytest.approx(2 * np.array(STAYS), abs=4)
    assert found.centres == pytest.approx(PATTERNS, abs=0.2)
    assert [visit.cut for visit in found.visits] == [True, *[False] * 5, True]


def test_patterns_name_visits_and_transitions():
    states = wandering()
    states[100:103], states[130:134] = 0, PATTERNS[3]
    found = find_attractors(states, dict(zip("abcd", PATTERNS, strict=True)))
    assert found.dwell_times().tolist() == STAYS
    assert found.dwell_times("b").tolist() == [100, 120]
    edges = {a + b: count for a, b, count in found.graph().edges(data="count")}
    assert edges == {"ab": 2, "bc": 1, "bd": 1, "ca": 1, "da": 1}
    assert found.graph()["b"]["c"]["chance"] == 0.5


@pytest.mark.parametrize("variables", [1, 3, 50])
def test_noise_is_one_state_and_an_orbit_is_none(variables):
    assert len(find_attractors(np.random.default_rng(5).normal(size=(2000, variables)))) == 1
    turn = np.arange(2000) / 5
    assert not find_attractors(np.column_stack([np.sin(turn), np.cos(turn)])).visits


def test_fitted_centres_keep_distances_better_and_do_not_underflow():
    states, marks = np.tile(wandering(), 50) * 100, np.tile(PATTERNS, 50) * 100
    plain, tuned = (fuzzy_symbols(states, 3, landmarks=marks, tune=x) for x in (False, True))
    assert tuned.stress < plain.stress
    assert tuned(states).max(axis=0).min() > 0.1
    symbols = fuzzy_symbols(states, 4, tune=False).symbols(states)
    assert [len(list(run)) for _, run in groupby(symbols)] == STAYS


def test_a_recording_gives_rates_and_traces():
    trains = nc.SpikeArray.from_trains([np.arange(0, 100, 5.0), np.arange(100, 200, 10.0)])
    cells = nc.Population("cells", 2, nc.CurrExp(i_offset=0.5), record=["v"], sample_every=3)
    network = nc.Network([nc.Population("source", 2, trains), cells], [], dt=1.0)
    recording = nc.run(network, 200.0, engine="float")
    rates = trajectory(recording, window=20.0)
    assert rates.values[[0, 9, -1]].tolist() == [[200, 0], [100, 50], [0, 100]]
    assert rates.times[[0, -1]].tolist() == [10, 190]
    assert trajectory(recording, groups=1).values[0].tolist() == [100]
    voltages = trajectory(recording, "cells", "v", dt=6.0)
    assert voltages.dt == 6
    assert np.array_equal(voltages.values, recording.trace("cells").values[:67:2])


def test_a_flat_trajectory_and_odd_names_can_be_drawn(tmp_path):
    flat = analyse(np.full((100, 20), 0.1))
    assert flat.measures()["RR"] == flat.measures()["attractors"] == 1
    assert flat.dfa is None
    named = analyse(wandering(), {f"$\\no{k}$": row for k, row in enumerate(PATTERNS)})
    plot_dynamics({"$\\no$": named, "flat": flat}, tmp_path / "both.png")
    assert (tmp_path / "both.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: trajectory([1.0, np.nan, 2.0]), "the first is row 1"),
        (lambda: trajectory([1.0]), "no trajectory"),
        (lambda: trajectory(["a", "b"]), "not numeric"),
        (lambda: trajectory(range(9), window=20), "cannot average"),
        (lambda: embed(range(9), 4, 3), "cannot embed"),
        (lambda: recurrence(range(9), -1.0), "threshold cannot"),
        (lambda: recurrence(range(9), rate=5), "rate cannot"),
        (lambda: recurrence(range(9), metric="euclidian"), "Did you mean 'euclidean'"),
        (lambda: dfa(range(9)), "too short"),
        (lambda: sample_entropy(wandering()), "one series"),
        (lambda: find_attractors(wandering(), np.eye(3)), "do not fit"),
        (lambda: find_attractors(wandering(), 0 * PATTERNS), "no direction"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(nc.ModelError, match=message):
        call()


def test_no_two_attractors_share_a_colour():
    figure = plot_dynamics({"": analyse(np.repeat(np.eye(14), 15, axis=0))})
    assert len({bar.get_facecolor() for bar in figure.axes[2].patches}) == 14


def test_states_that_are_all_equally_far_apart_recur_only_with_themselves():
    assert recurrence(np.repeat(np.eye(14), 15, axis=0)).rate == pytest.approx(1 / 14)
