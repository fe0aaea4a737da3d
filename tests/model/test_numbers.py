import numpy as np
import pytest
import quantities as pq

import neurochip as nc


def test_a_unit_is_never_dropped():
    from brian2 import ms

    for tau in (0.02 * pq.s, 20 * ms, [20 * ms, 10 * ms]):
        with pytest.raises(nc.ModelError, match="tau_m has a unit"):
            nc.CurrExp(tau_m=tau)
    assert nc.CurrExp(tau_m=[20, 10] * ms / ms).tau_m.tolist() == [20, 10]


def test_a_mask_is_not_taken_for_neurons_0_and_1():
    with pytest.raises(nc.ModelError, match="are a mask"):
        nc.Population("a", 3, nc.CurrExp(), record={"v": np.arange(3) == 2})


def test_times_are_not_taken_for_neurons():
    with pytest.raises(nc.ModelError, match="not whole numbers"):
        nc.SpikeArray([0.7, 1.5], [0, 1])
