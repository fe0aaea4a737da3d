import json
import re
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

import neurochip as nc
from neurochip.comparison import compare, plot_recording, save_page
from neurochip.ladder.tolerances import RungCheck, worst
from neurochip.model.connectivity import Transformed
from neurochip.zoo.cuba import cuba

AWKWARD = "<script>alert(1)</script> [/bold] $\\frac$"


def printed(renderable):
    console = Console(width=300, color_system=None)
    with console.capture() as capture:
        console.print(renderable)
    return capture.get()


def feed_forward(weight=0.25, label="cells", record=("spikes", "v")):
    synapses = nc.FixedProbability(100, 50, 0.2, weight=weight, delay=1.0, seed=1)
    return nc.Network(
        [
            nc.Population("noise", 100, nc.Poisson(rate=40.0), record=()),
            nc.Population(label, 50, nc.CurrExp(tau_refrac=2.0), record=record),
        ],
        [nc.Projection("noise", label, synapses)],
        timeline=[nc.Run(1000.0)],
        name=label,
    )


def with_weights_off(program, factor):
    def scaled(block):
        return block._replace(weight=np.rint(block.weight * factor).astype(np.uint16))

    (circuit,) = program.quantized.circuits
    pathways = {
        label: replace(pathway, synapses=Transformed(pathway.synapses, scaled))
        for label, pathway in circuit.pathways.items()
    }
    circuits = (replace(circuit, pathways=pathways),)
    return replace(program, quantized=replace(program.quantized, circuits=circuits))


@pytest.fixture(scope="module")
def cuba_on_spinnaker():
    return compare(cuba())


def test_cuba_passes_at_defaults(cuba_on_spinnaker):
    comparison = cuba_on_spinnaker
    assert comparison.passed, comparison.verdict
    assert [rung.name for rung in comparison.rungs] == ["reference", "float", "quantized", "mapped"]
    assert comparison.rung("quantized").first_spike
    assert json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["passed"] is True


def test_cuba_fails_through_rounding_when_weights_are_far_too_coarse(cuba_on_spinnaker):
    comparison = compare(
        cuba_on_spinnaker.network,
        reference=cuba_on_spinnaker,
        scales={"*": {"excitatory_shift": 10, "inhibitory_shift": 10, "compensate": 0}},
        allow=["weight-loss"],
    )
    assert not comparison.passed
    assert (comparison.costliest.name, comparison.costliest.cause) == ("quantized", "rounding")
    assert "The cause is the rounding of the weights" in comparison.verdict
    assert "Tried with the scales left to the compiler, it passes" in comparison.verdict
    assert comparison.rungs[0].recording is cuba_on_spinnaker.rungs[0].recording


def test_each_target_gets_its_own_reference_when_sources_are_random():
    network = feed_forward(record=())
    first = compare(network)
    second = compare(network, "loihi2", reference=first)
    assert first.passed, first.verdict
    assert second.passed, second.verdict
    assert second.rungs[0].recording is not first.rungs[0].recording
    assert 0 < first.rung("quantized").departures["cells"].v_error_before < 0.1


@pytest.mark.parametrize("weight", [0.25, 0.05], ids=["firing", "below threshold"])
@pytest.mark.parametrize(("factor", "passes"), [(1.001, True), (1.3, False), (0.7, False)])
def test_a_feed_forward_network_tells_rounding_from_wrong_weights(weight, factor, passes):
    comparison = compare(
        with_weights_off(nc.compile(feed_forward(weight)), factor), reference=None, diagnose=False
    )
    assert comparison.passed is passes, comparison.verdict
    assert passes or comparison.costliest.name == "quantized"


def test_overflow_is_told_from_rounding():
    network = nc.Network(
        [
            nc.Population("volley", 40, nc.SpikeArray.from_trains([np.arange(5, 500, 50)] * 40)),
            nc.Population("cells", 3, nc.CurrExp()),
        ],
        [nc.Projection("volley", "cells", nc.AllToAll(40, 3, weight=0.5, delay=1.0))],
    )
    scales = {"*": {"excitatory_shift": 0}}
    comparison = compare(network, duration=500.0, reference=None, scales=scales)
    assert not comparison.passed
    assert comparison.costliest.cause == "overflow"
    assert "The cause is overflow: with scales at which nothing overflows" in comparison.verdict


def test_the_spike_time_convention_is_found():
    ring = nc.Listed(np.arange(10), (np.arange(10) + 1) % 10, 60.0, 1.0)
    cell = nc.CurrExp(tau_syn_E=0.5, tau_refrac=4.0)
    network = nc.Network(
        [nc.Population("ring", 10, cell, initial={"v": [-40.0] + [-65.0] * 9})],
        [nc.Projection("ring", "ring", ring)],
    )
    comparison = compare(network, duration=400.0, scales={"*": {"compensate": 0}})
    rates = [comparison.rung(name).activity["ring"].rates.mean() for name in ("reference", "float")]
    assert rates == [50, 100]
    assert not comparison.passed
    assert comparison.convention_is_cause
    (remedy,) = [x.tried for x in comparison.trials if x.kind == "remedy" and x.held]
    assert remedy == "the scales left to the compiler"
    default = compare(network, duration=400.0)
    assert default.passed and default.longer_loops is None


def test_the_convention_is_found_where_the_chip_holds_no_longer_delay(tmp_path):
    (chip := tmp_path / "short.toml").write_text("longest_delay = 1")
    ring = nc.Listed(np.arange(10), (np.arange(10) + 1) % 10, 60.0, 1.0)
    cell, initial = nc.CurrExp(tau_syn_E=0.5, tau_refrac=4.0), {"v": [-40.0] + [-65.0] * 9}
    cells = nc.Population("ring", 10, cell, initial=initial)
    network = nc.Network([cells], [nc.Projection("ring", "ring", ring)])
    comparison = compare(network, str(chip), duration=200.0, repeats=0)
    assert comparison.convention_is_cause
    assert [x.severity for x in comparison.findings if x.code == "early-spikes"] == ["warning"]


def test_a_recording_with_one_percent_of_its_spikes_removed_is_reported_as_such():
    program = nc.compile(feed_forward())
    whole = nc.run(program)
    same = compare(program, recording=whole, reference=None, repeats=0)
    assert same.passed and "from the engine emulator, equals" in same.verdict

    spikes = whole.spikes("cells")
    kept = np.arange(len(spikes)) % 100 != 50
    fewer = replace(spikes, neurons=spikes.neurons[kept], steps=spikes.steps[kept])
    damaged = replace(whole, segments=(replace(whole.segments[0], spikes={"cells": fewer}),))
    comparison = compare(program, recording=damaged, reference=None, repeats=0)
    lost = np.count_nonzero(~kept)
    assert not comparison.passed
    assert f"{lost} of {len(spikes):,} spikes ({lost / len(spikes):.2%})" in comparison.verdict
    assert lost / len(spikes) == pytest.approx(0.01, abs=0.001)
    found = comparison.costliest.identity
    assert (found.differing, found.total("extra_spikes")) == (lost, 0)
    assert (found.first.step, found.first.neuron) == (spikes.steps[50], spikes.neurons[50])
    json.dumps(comparison.to_dict(), allow_nan=False)


def test_a_damaged_table_is_blamed_on_transport():
    program = nc.compile(feed_forward())
    tables = replace(program.mapping.tables, route=program.mapping.tables.route * 0)
    broken = replace(program, mapping=replace(program.mapping, tables=tables))
    comparison = compare(broken, reference=None, repeats=0)
    assert not comparison.passed
    assert comparison.costliest.cause == "transport"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "brain2"}, "Did you mean 'brian2'"),
        ({"duration": 0.0}, "has no duration"),
        ({"repeats": 2}, "8 or more"),
        ({"target": "loihi2"}, "already compiled for spinnaker"),
    ],
)
def test_bad_options_get_one_clear_error(options, message):
    with pytest.raises(nc.ModelError, match=message):
        compare(nc.compile(feed_forward()), **options)


def test_a_recording_of_another_run_is_refused():
    network = feed_forward()
    recording = nc.run(network, 100.0)
    with pytest.raises(nc.ModelError, match="Use the target spinnaker"):
        compare(network, "loihi", recording=recording)
    with pytest.raises(nc.ModelError, match="steps 0 to 100 of 1 ms"):
        compare(network, duration=200.0, recording=recording)


def test_reports_are_self_contained_and_keep_labels_as_text(tmp_path):
    tasks = {}
    comparison = compare(
        feed_forward(label=AWKWARD),
        reference=None,
        progress=lambda task, done, total: tasks.update({task: (done, total)}),
    )
    assert tasks["spinnaker: variation"] == (16, 16)
    assert AWKWARD in printed(comparison)
    comparison.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    features = comparison.program.target.features
    assert features["poisson"].title in page
    assert features["spike_array"].title not in page
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 5
    plot_recording(comparison.overall.recording, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_page_of_many_populations_is_bounded_and_survives_silence_and_resets(tmp_path):
    cells = [nc.Population(f"p{k}", 1, nc.CurrExp(i_offset=k % 2)) for k in range(60)]
    network = nc.Network(cells, timeline=[nc.Run(50.0), nc.Reset(), nc.Run(40.0)])
    comparison = compare(network, "loihi", reference=None, repeats=0)
    assert comparison.passed, comparison.verdict
    save_page([comparison], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "6 of 60 populations" in page
    assert len(page) < 1_500_000
    assert len(comparison.to_dict()["overall"]["populations"]) == 60


def test_a_model_in_which_nothing_happens_does_not_pass():
    comparison = compare(feed_forward(0.0), duration=50.0, reference=None, repeats=0)
    assert (comparison.outcome, comparison.passed) == ("inconclusive", False)
    assert "no cell fires, and no recorded value leaves its rest" in comparison.verdict


def test_a_pass_on_little_activity_says_so():
    def verdict(current):
        cell = nc.Population("cell", 1, nc.CurrExp(i_offset=current))
        comparison = compare(nc.Network([cell]), duration=40.0, reference=None, repeats=0)
        assert comparison.passed
        return comparison.verdict

    assert "rests on voltages alone" in verdict(0.5)
    assert "voltages alone" not in verdict(1.0)


def test_a_measure_that_is_not_a_number_is_the_worst():
    fine, lost = (RungCheck("cells", "v_sd", above, 1.0, 0.0, 0.1, 0.1) for above in (1.0, np.nan))
    assert worst([fine, lost]) is lost and not lost.passed


def test_a_run_in_the_chips_step_order_is_no_reference():
    network = feed_forward().with_duration(50.0)
    with pytest.raises(nc.ModelError, match="engine float is no reference"):
        compare(network, reference=nc.run(network, engine="float"))


def test_a_recording_of_the_sources_alone_is_refused():
    network = feed_forward(record=()).with_duration(50.0)
    network = network.changed(
        [replace(network.population("noise"), record="spikes")]
    ).with_duration(50.0)
    with pytest.raises(nc.ModelError, match="records nothing of its cells"):
        compare(network, recording=nc.run(network))
