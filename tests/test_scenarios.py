"""Faults that users have reported of other toolchains."""

import numpy as np
import pytest
from networks import differing

import neurochip as nc
from neurochip.cli.summaries import show_recording

TARGETS = ("spinnaker", "loihi", "loihi2")


def sources(size, times, label="in"):
    return nc.Population(label, size, nc.SpikeArray.from_trains([times] * size))


def onto(post, pre, weight, delay=1.0, label=""):
    synapses = nc.AllToAll(pre.size, post.size, weight=weight, delay=delay)
    return nc.Projection(pre.label, post.label, synapses, label=label)


@pytest.mark.parametrize("target", TARGETS)
def test_weak_synapses_beside_a_strong_one_never_vanish_silently(target):
    weak, strong = sources(1000, [10.0], "weak"), sources(1, [50.0], "strong")

    def network_of(kind):
        cell = nc.Population("cell", 1, kind, record="isyn")
        return nc.Network([weak, strong, cell], [onto(cell, weak, 2e-5), onto(cell, strong, 5.0)])

    network = network_of(nc.CurrExp())
    if target == "loihi2":
        # A hold of stock cells takes a part of the current's range.
        with pytest.raises(nc.Refusal, match=r"'weak -> cell' does not fit(.|\n)*became zero"):
            nc.compile(network, target)
        network = network_of(nc.CurrExp(tau_refrac=0.0))
    recording = nc.run(network, 40, target=target)
    peak = recording.trace("cell", "isyn").values.max()
    assert peak == pytest.approx(0.1 * (1 - np.exp(-0.2)), rel=0.01)
    assert any(x.severity == "warning" and "became zero" in x.message for x in recording.findings)
    plain = {"*": {"compensate": 0}}
    with pytest.raises(
        nc.Refusal, match=r"'weak -> cell' does not fit(.|\n)*1000 of 1000 became zero"
    ):
        nc.compile(network, target, scales=plain)
    accepted = nc.compile(network, target, scales=plain, allow="weight-loss")
    assert [item.count for item in accepted.findings if item.severity == "loss"] == [1000]


@pytest.mark.parametrize("target", TARGETS)
def test_weak_synapses_survive_when_some_scale_keeps_them(target):
    weak, strong = sources(1000, [10.0], "weak"), sources(1, [50.0], "strong")
    cell = nc.Population("cell", 1, nc.CurrExp(), record="isyn")
    network = nc.Network([weak, strong, cell], [onto(cell, weak, 1e-3), onto(cell, strong, 5.0)])
    current = nc.run(network, 40, target=target).trace("cell", "isyn").values
    assert current.max() == pytest.approx(5 * (1 - np.exp(-0.2)), rel=0.05)


@pytest.mark.parametrize(
    ("target", "register", "peak"),
    [
        ("spinnaker", "input", 65535 * 3892384920 >> 32),
        # 1000 x 32640 wraps to 3072 at 16 bits. Lava leaves it whole, and corrects u once.
        ("loihi", "input", 64 * 3072),
        ("loihi2", "current", 64 * 1000 * 32640 - 2**24),
    ],
)
def test_a_volley_overflows_as_the_chip_does_and_is_counted(target, register, peak):
    volley = sources(1000, [10.0])
    if target == "spinnaker":
        cell, variable, weight, scales = (
            nc.CurrExp(),
            "isyn",
            65535 / 2**15,
            {"*": {"excitatory_shift": 0}},
        )
    else:
        cell, variable, weight, scales = nc.LoihiLIF(), "u", 255 << 7, None
    cells = nc.Population("cell", 2, cell, record=variable)
    link = nc.Projection("in", "cell", nc.AllToAll(1000, [1], weight=weight, delay=1.0))
    recording = nc.run(nc.Network([volley, cells], [link]), 20, target=target, scales=scales)
    (overflow,) = recording.overflows
    assert vars(overflow) == {
        "population": "cell",
        "register": register,
        "count": 1,
        "first_neuron": 1,
        "first_step": 11,
    }
    assert recording.trace("cell", variable).raw.max() == peak
    assert "neuron 1 at step 11" in str(recording.findings[-1])


@pytest.mark.parametrize("target", TARGETS)
def test_an_oversized_population_is_split_and_no_split_changes_it(target):
    rng = np.random.default_rng(3)
    cells = nc.Population(
        "cells", 1025, nc.CurrExp(i_offset=rng.uniform(0.6, 1.2, 1025)), record=("spikes", "v")
    )
    links = [
        nc.Projection(
            "cells",
            "cells",
            nc.FixedProbability(
                1025, 1025, 0.02, weight=weight, delay=nc.UniformInteger(1, 9), seed=seed
            ),
            receptor,
        )
        for seed, (weight, receptor) in enumerate([(0.1, "excitatory"), (-0.15, "inhibitory")])
    ]
    network = nc.Network([cells], links)
    programs = [nc.compile(network, target, neurons_per_core=count) for count in (None, 7, 48, 256)]
    assert [len(program.mapping.cores) for program in programs[1:]] == [147, 22, 5]
    assert len(programs[0].mapping.cores) > 1 or target == "loihi2"
    first, *others = (nc.run(program, 1500) for program in programs)
    assert first.trace("cells").raw.shape == (1501, 1025)
    assert len(first.spikes("cells")) > 10_000
    for other in others:
        assert not differing(first.segments, other.segments)


@pytest.mark.parametrize(("target", "limit"), [("spinnaker", 145), ("loihi", 63), ("loihi2", 63)])
@pytest.mark.parametrize("delay", [1, 16, 16.1, 17, 62, 63, 64, 144, 145])
def test_a_delay_arrives_on_its_step_or_is_refused(target, limit, delay):
    source, cell = sources(1, [10.0]), nc.Population("cell", 1, nc.CurrExp(), record="v")
    network = nc.Network([source, cell], [onto(cell, source, 1.0, delay)])
    if delay > limit:
        with pytest.raises(
            nc.Refusal, match=f"'in -> cell' does not fit(.|\n)*exceed {limit} steps"
        ):
            nc.compile(network, target)
        return
    recording = nc.run(network, 200, target=target)
    v = recording.trace("cell").raw[:, 0]
    assert np.flatnonzero(v != v[0])[0] == 10 + round(delay) + 1
    assert ("delay-rounding" in {item.code for item in recording.findings}) == (delay == 16.1)


@pytest.mark.parametrize("target", TARGETS)
def test_every_delayed_packet_is_accounted_for(target, capsys):
    burst = sources(76, np.arange(0, 500, 100.0))
    cells = nc.Population("cells", 76, nc.CurrExp(tau_syn_E=0.1), record="isyn")
    links = [
        nc.Projection(
            "in", "cells", nc.OneToOne(76, 76, weight=1.0, delay=delay), label=f"after {delay}"
        )
        for delay in (1.0, 20.0, 40.0, 60.0)
    ]
    program = nc.compile(nc.Network([burst, cells], links), target)
    recording = nc.run(program, 500)
    traffic = recording.traffic
    assert (traffic.sent, traffic.delivered, traffic.dropped) == (76 * 5 * 4, 76 * 5 * 4, 0)
    assert (recording.trace("cells", "isyn").values > 0.05).sum() == traffic.delivered
    show_recording(recording, program.network, program)
    assert "Busiest core" in (report := capsys.readouterr().out)
    assert "(cells)" in report


@pytest.mark.parametrize("target", ["loihi", "loihi2"])
def test_a_large_bias_does_not_wrap(target):
    cell = nc.Population("cell", 1, nc.LoihiLIF(bias_mant=4095, bias_exp=5, vth=131071), record="v")
    assert nc.run(nc.Network([cell]), 1, target=target).trace("cell").raw[1, 0] == 131040


@pytest.mark.parametrize(("impulse", "percent"), [(64, 33), (640, 80), (6400, 96)])
def test_truncated_decay_loses_charge_as_on_the_chip(impulse, percent):
    source, cell = sources(1, [0.0]), nc.Population("cell", 1, nc.LoihiLIF(du=40), record="u")
    recording = nc.run(
        nc.Network([source, cell], [onto(cell, source, impulse / 64)]), 2000, target="loihi"
    )
    assert round(100 * recording.trace("cell", "u").raw.sum() / (impulse * 4096 / 41)) == percent


def test_the_quantizer_scales_truncation_away_and_says_so():
    source = sources(1, [0.0])
    cell = nc.Population("cell", 1, nc.CurrExp(tau_syn_E=100.0), record="isyn")
    network = nc.Network([source, cell], [onto(cell, source, 0.1)])

    def charge_and_finding(scales):
        recording = nc.run(network, 2000, target="loihi", scales=scales)
        (finding,) = (item for item in recording.findings if item.code == "truncation")
        return recording.trace("cell", "isyn").values.sum() / (0.1 * 100), finding

    kept, finding = charge_and_finding(None)
    assert kept > 0.97
    assert "scaled up" in finding.message
    kept, finding = charge_and_finding({"cell": {"threshold": 1545}})
    assert kept == pytest.approx(0.8, abs=0.02)
    assert finding.size == pytest.approx(1 - kept, abs=0.02)
    assert finding.severity == "warning"
