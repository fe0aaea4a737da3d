from dataclasses import replace

import numpy as np
import pytest

import neurochip as nc

SUMMING = nc.Equations("x : 1", receptors={"excitatory": "x"})


def volley(cell, senders, receptors=("excitatory",), size=1, **options):
    source = nc.Population("in", senders, nc.SpikeArray(np.arange(senders), np.ones(senders)))
    cells = nc.Population("cells", size, cell, record=list(cell.variables))
    synapses = [nc.AllToAll(senders, size, weight=k + 1, delay=3) for k in range(len(receptors))]
    projections = [
        nc.Projection("in", "cells", own, receptor=name, label=name, **options)
        for name, own in zip(receptors, synapses, strict=True)
    ]
    return nc.Network([source, cells], projections, dt=1, timeline=[nc.Run(8)])


def test_weights_leave_room_for_the_sum_of_a_step():
    run = nc.run(volley(SUMMING, 300), target="spinnaker")
    assert run.trace("cells", "x").values[-1, 0] == 300
    assert not run.overflows


def test_a_full_slot_saturates_and_is_counted():
    scales = {"cells": {"excitatory_input_exponent": -8}}
    run = nc.run(volley(SUMMING, 300), target="spinnaker", scales=scales)
    assert run.trace("cells", "x").values[-1, 0] == 65535 / 256
    assert [(x.register, x.count) for x in run.overflows] == [("input", 1)]
    assert "overflow-risk" in [finding.code for finding in run.findings]


def test_many_receptors_take_bits_from_the_neurons_of_a_core():
    names = ["excitatory", *(f"r{k}" for k in range(39))]
    cell = nc.Equations(
        "\n".join(f"{x}_sum : 1" for x in names), receptors={x: f"{x}_sum" for x in names}
    )
    program = nc.compile(volley(cell, 2, names, size=256), "spinnaker")
    assert max(core.neurons.size for core in program.mapping.cores) <= 128
    run = nc.run(program)
    assert [run.trace("cells", f"{x}_sum").values[-1, -1] for x in names] == [*range(2, 82, 2)]


def test_injected_currents_keep_more_bits_than_a_native_cell_has():
    cell = nc.Equations("dv/dt = i_offset / (1*nF) : volt", parameters={"i_offset": 0})
    current = nc.StepCurrent("step", "cells", [0], [1e-6])
    cells = nc.Population("cells", 1, cell, record=["v"])
    network = nc.Network([cells], currents=[current], dt=1, timeline=[nc.Run(100)])
    run = nc.run(network, target="spinnaker")
    assert run.trace("cells").values[-1, 0] == pytest.approx(1e-4, rel=1e-4)


@pytest.mark.parametrize("engine", ["float", "emulator"])
@pytest.mark.parametrize(
    ("dynamics", "cause"),
    [
        (nc.PairSTDP(w_max=2), "only static synapses"),
        (nc.SynapseEquations(on_pre="x_post += w"), "SynapseEquations"),
    ],
)
def test_only_static_synapses_reach_them(dynamics, cause, engine):
    with pytest.raises(nc.Refusal, match=cause):
        nc.run(volley(SUMMING, 2, dynamics=dynamics), target="spinnaker", engine=engine)
    assert nc.run(volley(SUMMING, 2, dynamics=dynamics), target="generic", engine=engine)


def chain(length, size=1, **parameters):
    """Cells with so many nonlinear equations."""
    lines = [f"dy{k}/dt = (x - y{k} * y{k}) / (9*ms) : 1" for k in range(length)]
    drive = "push(t)" if parameters else "0"
    return volley(
        nc.Equations(
            "\n".join([f"dx/dt = ({drive} - x) / (5*ms) : 1", *lines]),
            receptors={"excitatory": "x"},
            parameters=parameters,
        ),
        1,
        size=size,
    )


def test_long_code_moves_the_synapses_to_another_core_and_longer_code_is_refused():
    short, long = (nc.compile(chain(length), "spinnaker") for length in (1, 25))
    roles = [[core.role for core in x.mapping.cores].count("synapse") for x in (short, long)]
    assert roles == [0, 1]
    assert any("its code leaves no room" in finding.message for finding in long.findings)
    with pytest.raises(nc.Refusal, match="bytes of code, and a core has room for 9,400"):
        nc.compile(chain(70), "spinnaker")


def test_tables_take_the_room_of_neurons_and_longer_ones_are_refused():
    def widest(entries):
        network = chain(0, 256, push=nc.TimedArray(np.linspace(0, 1, entries), 1.0))
        return max(core.neurons.size for core in nc.compile(network, "spinnaker").mapping.cores)

    assert widest(10) == 256 > widest(9000)
    with pytest.raises(nc.Refusal, match="TimedArrays and tables of functions take"):
        widest(15_000)


def test_the_instructions_of_a_cell_count_in_the_load_of_its_core():
    programs = []
    for network in (chain(1, 50), chain(5, 50)):
        unrecorded = [replace(population, record=[]) for population in network.populations]
        programs.append(nc.compile(replace(network, populations=unrecorded), "spinnaker"))
    light, heavy = (max(program.estimate().core_load) for program in programs)
    more = np.diff([program.graph.nodes[1].instructions for program in programs])[0]
    # 1.3 cycles of 5 ns for each, in a step of 1 ms.
    assert more > 100 and heavy - light == pytest.approx(50 * more * 6.5e-6)


@pytest.mark.parametrize("weight", [0.004, 0.3])
def test_alpha_conductances_have_no_binary_and_run_as_generated_code(weight):
    """The larger weight makes the membrane far faster than the step."""
    steps, senders = np.nonzero(np.random.default_rng(0).random((150, 30)) < 0.05)
    cell = nc.CondAlpha(cm=0.25, tau_syn_E=2.0, tau_syn_I=4.0, tau_refrac=2.0)
    populations = [
        nc.Population("in", 30, nc.SpikeArray(senders, steps + 1.0)),
        nc.Population("cells", 8, cell, record=["spikes", "v", "gsyn_inh"], initial={"v": -60}),
    ]
    projections = [
        nc.Projection("in", "cells", nc.FixedInDegree(30, 8, 20, weight=weight, delay=1)),
        nc.Projection("cells", "cells", nc.OneToOne(8, 8, weight=weight, delay=2), "inhibitory"),
    ]
    network = nc.Network(populations, projections, dt=0.5, timeline=[nc.Run(150)])
    with pytest.raises(nc.Refusal, match="--approximate generated-code"):
        nc.compile(network, "spinnaker")
    expected = nc.run(network, target="generic", engine="float")
    found = nc.run(nc.approximate(network, "generated-code"), target="spinnaker")
    assert len(found.spikes("cells")) == pytest.approx(len(expected.spikes("cells")), rel=0.02)
    assert len(found.spikes("cells")) > 40 and not found.overflows
    for name, most in (("v", 0.05), ("gsyn_inh", 0.01 * weight)):
        errors = abs(found.trace("cells", name).values - expected.trace("cells", name).values)
        assert np.quantile(errors, 0.75) < most
