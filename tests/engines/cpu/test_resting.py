"""Blocks of cells that are exactly at rest wait for input, and no bit changes."""

from dataclasses import replace

import numpy as np
import pytest
from networks import differing

import neurochip as nc
from neurochip.engines.steppers.player import Player


def mostly_idle(record):
    """Of five blocks, one gets late spikes, one a current, one an assignment, and one nothing."""
    drive = np.where(np.arange(320) < 64, 1.2, 0)
    parts = [
        nc.Population("in", 1, nc.SpikeArray([0, 0], [3.0, 1500.0])),
        nc.Population("cells", 320, nc.CurrExp(i_offset=drive), record=record),
    ]
    link = nc.Projection("in", "cells", nc.Listed([0], [70], 9.0, 2.0))
    current = nc.StepCurrent("late", "cells", [1400.0], [1.5], neurons=[130])
    lifted = nc.Assign("cells", "v", np.where(np.arange(320) == 200, -40.0, np.nan))
    return nc.Network(parts, [link], [current], timeline=[nc.Run(1600.0), lifted, nc.Run(99.0)])


@pytest.mark.parametrize("target", ["spinnaker", "loihi2"])
def test_a_block_at_rest_wakes_for_spikes_currents_and_assignments(target):
    program = nc.compile(mostly_idle("spikes"), target)
    simulation = Player(program, 1).simulation
    simulation.loop.advance(0, 1300)
    assert simulation.loop.memory.resting.tolist() == [0, 0, 1, 1, 1, 1]
    # A block that is probed never rests.
    ours, awake = nc.run(program), nc.run(mostly_idle(["spikes", "v"]), target=target)
    assert {70, 130, 200} < {*ours.spikes("cells").neurons[ours.spikes("cells").times > 1400]}
    assert not differing(ours.segments, [replace(x, traces={}) for x in awake.segments])
