"""Streams of synapses give the same, however they are read."""

import numpy as np
import pytest
from networks import differing
from scipy import sparse

import neurochip as nc
from neurochip.model.connectors.factored import Factored
from neurochip.support.normals import fill_normal

DRAWN = {"weight": nc.Normal(0.05, 0.02, low=0), "delay": nc.Uniform(1, 4), "seed": 1}
RULES = [
    nc.FixedTotal(60, 50, 3000, **DRAWN),
    nc.FixedProbability(60, 50, 0.3, self_connections=False, **DRAWN),
    nc.FixedOutDegree(np.arange(60)[::-1], np.arange(10, 40), 25, **DRAWN),
    nc.FixedInDegree(60, 50, 20, **DRAWN),
]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("neurochip.model.connectors.seeded.BLOCK_SIZE", 200)
    monkeypatch.setattr("neurochip.engines.cpu.bands._BAND", 330)
    monkeypatch.setattr("neurochip.compiler.discretizer.HELD_SYNAPSES", 0)


def test_the_normal_numbers_are_numpys():
    ours, theirs, values = np.random.default_rng(5), np.random.default_rng(5), np.empty(400_000)
    fill_normal(ours, 1.5, 0.7, values)
    assert np.abs(values - 1.5).max() > 0.7 * 3.7, "some are from the tail"
    assert np.array_equal(values, theirs.normal(1.5, 0.7, values.size))
    assert ours.random() == theirs.random()


@pytest.mark.parametrize("rule", RULES)
def test_a_pass_without_one_column_has_the_others(rule, small_blocks):
    whole = rule.gather()
    for column in ("weight", "delay"):
        less = rule.without(column).gather()
        same = [
            name
            for name in whole._fields
            if np.array_equal(*(getattr(x, name) for x in (whole, less)))
        ]
        assert {*whole._fields} - {*same} == {column}


@pytest.mark.parametrize("engine", ["emulator", "float"])
def test_streams_that_are_read_side_by_side_run_as_lists_do(engine, small_blocks):
    assert [rule.by_sender for rule in RULES] == [True, True, False, False]
    parts = [
        nc.Population("noise", 60, nc.Poisson(60.0)),
        nc.Population("cells", 50, nc.CurrExp(), record=["spikes", "v"]),
    ]
    runs = []
    for given in (RULES, [nc.Listed(*rule.gather()) for rule in RULES]):
        links = [nc.Projection("noise", "cells", x, label=str(k)) for k, x in enumerate(given)]
        runs.append(nc.run(nc.Network(parts, links), 50.0, engine=engine, target="generic"))
    assert len(runs[0].spikes("cells")) > 20
    assert not differing(runs[0].segments, runs[1].segments)


@pytest.mark.parametrize("sign", [1, -1])
def test_factors_give_scipys_product_in_its_order(sign):
    rng = np.random.default_rng(0)
    left, right = (
        sparse.csr_array(rng.normal(size=x) * (rng.random(x) < 0.4)) for x in ((30, 4), (4, 20))
    )
    shares, taps, product = rng.uniform(1, 2, 30), [(1.0, 1.5), (3.0, -0.5)], (left @ right).tocoo()
    charge = product.data * shares[product.row]
    rows = [(product.col, product.row, charge * k * 0.3, 0 * charge + x) for x, k in taps]
    expected = [np.array(x)[:, sign * x[2] > 0] for x in rows]
    counts = [x.shape[1] for x in expected]
    made = Factored(left, right, shares, sign, taps, counts, 0.3).gather()
    assert min(counts) > 100
    assert np.array_equal(made, np.hstack(expected))
