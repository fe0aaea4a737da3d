"""The cells that `loihi2` builds from stock ones, against a plain refractory cell in NumPy."""

import re
from collections import Counter

import numpy as np
import pytest

import neurochip as nc

SIZE, STEPS, SENDERS, LONGEST_DELAY = 16, 400, 6, 63
RESET, GAP = -70.0, 15.0
SHAPES = "one current", "two currents", "jumps"


def random_case(seed, shape, burst):
    """A network in steps of 1 ms, and the mV that its input adds up to, by receptor and step."""
    rng = np.random.default_rng(seed)

    def between(low, high, size=SIZE):
        return np.exp(rng.uniform(np.log(low), np.log(high), size))

    tau_m, longest = between(2, 100), rng.choice([2, 10, LONGEST_DELAY])
    holds = np.append(longest, rng.integers(longest + 1, size=SIZE - 1))
    # With this capacitance, a nA holds the membrane a mV above its rest.
    given = {"cm": tau_m, "tau_m": tau_m, "tau_refrac": holds, "v_thresh": RESET + GAP}
    given |= {"v_rest": RESET, "v_reset": RESET, "i_offset": GAP * between(1.5, 6)}
    taus, cell = np.ones((2, SIZE)), nc.CurrDelta(**given)
    if shape != "jumps":
        taus = np.array([between(1, 50), between(1, 50)])[[0, int(shape == "two currents")]]
        cell = nc.CurrExp(**given, tau_syn_E=taus[0], tau_syn_I=taus[1])
    record = ("spikes", "v") if shape == "jumps" else ("spikes", "v", "isyn")
    cells = nc.Population("cells", SIZE, cell, initial={"v": RESET}, record=record)
    populations, projections, arriving = [cells], [], np.zeros((2, STEPS + 1, SIZE))
    pre, post = np.divmod(np.arange(SENDERS * SIZE), SIZE)
    for k, (receptor, most) in enumerate((("excitatory", 0.5), ("inhibitory", -between(1, 8, 1)))):
        fires = rng.random((STEPS, SENDERS)) < 0.005
        # Twice, all senders fire together in `burst` steps on end.
        for start in rng.integers(STEPS // 4, size=2) + np.array([0, STEPS // 2]):
            fires[start : start + burst] = True
        charges = GAP * most * rng.uniform(0.2, 1, (SENDERS, SIZE))
        weights = charges if shape == "jumps" else charges * tau_m / taus[k]
        steps, senders = np.nonzero(fires)
        populations.append(nc.Population(receptor, SENDERS, nc.SpikeArray(senders, steps * 1.0)))
        synapses = nc.Listed(pre, post, weights.ravel(), 1.0)
        projections.append(nc.Projection(receptor, "cells", synapses, receptor))
        arriving[k, 1:] = fires @ charges
    return nc.Network(populations, projections, dt=1.0, timeline=[nc.Run(STEPS)]), arriving


def plain_cell(cell, arriving, fired):
    """The mV above the reset before each step's threshold, with NaN while it is held.

    It resets when the chip fires, so that a near miss of the threshold does not part the two.
    """
    leak, jumps = -np.expm1(-1 / cell.tau_m), isinstance(cell, nc.CurrDelta)
    lost = 1.0 if jumps else -np.expm1(-1 / np.array([cell.tau_syn_E, cell.tau_syn_I]))
    v, left, currents = np.zeros(SIZE), np.zeros(SIZE), np.zeros((2, SIZE))
    course = np.zeros((STEPS, SIZE))
    for step in range(STEPS):
        currents += lost * (arriving[:, step] - currents)
        synaptic = currents.sum(axis=0) * (1 if jumps else leak * cell.tau_m)
        course[step] = np.where(left > 0, np.nan, v + leak * (cell.i_offset - v) + synaptic)
        v = np.where(fired[step] | (left > 0), 0, course[step])
        left = np.where(fired[step], cell.tau_refrac, left - 1)
    return course


def holds_of(seed, shape, burst=1):
    """How many holds are off by each number of steps, and the registers that overflowed."""
    network, arriving = random_case(seed, shape, burst)
    recording, cell = nc.run(network, target="loihi2"), network.population("cells").cell
    spikes, fired = recording.spikes("cells"), np.zeros((STEPS, SIZE), bool)
    fired[spikes.steps, spikes.neurons] = True
    v = recording.trace("cells").values[-STEPS:] - RESET
    wanted = plain_cell(cell, arriving, fired)
    still, errors = (np.abs(v) < 1e-9) & ~fired, Counter()
    for step, neuron in zip(spikes.steps, spikes.neurons, strict=True):
        after = np.append(wanted[step + 1 :, neuron], 0)
        hold = np.argmin(np.isnan(after))
        found = np.argmin(np.append(still[step + 1 :, neuron], False))
        # A release does not show where v stays at the reset of itself.
        if found < hold or abs(after[hold]) > 1e-3 * GAP:
            errors[int(found - hold)] += 1
    return errors, {overflow.register for overflow in recording.overflows}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_hold_is_exact_under_strong_inhibition(shape):
    for seed in range(4):
        errors, overflows = holds_of(seed, shape)
        assert errors[0] > 50 and set(errors) == {0} and not overflows, seed


def test_a_hold_that_a_burst_of_volleys_breaks_is_reported():
    cases = [holds_of(seed, "one current", burst=8) for seed in range(4)]
    broken = [overflows for errors, overflows in cases if set(errors) != {0}]
    assert broken and all("hold" in overflows for overflows in broken)


def test_a_hold_leaves_only_rounding_in_the_one_current():
    network = random_case(0, "one current", 1)[0]
    built = nc.compile(network, "loihi2")
    whole = nc.compile(network, "loihi2-microcode", scales=built.quantized.scales)
    ours, theirs = (nc.run(program).trace("cells", "isyn").raw for program in (built, whole))
    # Beside a kick, a negative current rounds the other way: a unit a step, which decays too.
    assert (np.abs(ours - theirs) <= network.population("cells").cell.tau_syn_I + 1).all()
    assert theirs.min() < -100_000


def test_recordings_show_only_the_users_cells():
    network = random_case(0, "two currents", 1)[0]
    recording = nc.run(network, target="loihi2")
    (segment,) = recording.segments
    labels = {population.label for population in network.populations}
    assert {*segment.spikes, *segment.traces, *recording.spike_counts} == labels
    assert recording.trace("cells").values.shape[1] == SIZE
    # The soma fires throughout each hold.
    spikes, holds = recording.spikes("cells"), network.population("cells").cell.tau_refrac
    assert np.array_equal(recording.spike_counts["cells"], np.bincount(spikes.neurons))
    assert all((np.diff(spikes.steps[spikes.neurons == k]) > holds[k]).all() for k in range(SIZE))


def test_the_mapping_gives_what_helper_cells_cost_in_cores():
    network = nc.Network([nc.Population("cells", 12_000, nc.CurrExp(tau_refrac=2.0))])
    built, whole = (nc.compile(network, target) for target in ("loihi2", "loihi2-microcode"))
    (message,) = (item.message for item in built.findings if item.code == "helper-cells")
    figures = re.search(r"is (\d+) stock cells.* takes (\d+) cores.* about (\d+) without", message)
    cores = [len(program.mapping.cores) for program in (built, whole)]
    assert [*map(int, figures.groups())] == [3, *cores] and cores[0] > 2 * cores[1]
    assert all(item.code != "helper-cells" for item in whole.findings)


@pytest.mark.parametrize(("version", "target"), [(2, "loihi2-microcode"), (3, "loihi2")])
def test_an_older_recipe_keeps_its_cells_in_one_piece(tmp_path, version, target):
    (path := tmp_path / "recipe.toml").write_text(
        f'version = {version}\nmodel = "cuba"\ntarget = "loihi2"\n'
        "[parameters]\nsize = 40\nsynapses_per_neuron = 8"
    )
    program = nc.load(path)
    assert program.target.name == target
    assert any(item.code == "helper-cells" for item in program.findings) == (version == 3)
