from dataclasses import replace

import h5py
import numpy as np
import pytest

import neurochip as nc

STEPS, RESET_EVERY = 24, 17
PILOTNET = {f"conv-{k + 1}": f"conv-{k}" for k in range(5)}
PILOTNET |= {f"dense-{k + 7}": f"fc-{k}" for k in range(3)}


def raster(recording, label, size, steps):
    spikes, fired = recording.spikes(label), np.zeros((steps, size), int)
    fired[spikes.steps, spikes.neurons] = 1
    return fired


def recorded(network, *variables):
    layers = [part for part in network.populations if part.label != "input"]
    return network.changed(replace(part, record=("spikes", *variables)) for part in layers)


def with_resets(network):
    """Layer k is cleared before step k, and every 17 steps from then."""
    timeline = []
    for step in range(STEPS):
        for layer in network.populations[step % RESET_EVERY :][:1]:
            timeline += [nc.Assign(layer.label, "u", 0), nc.Assign(layer.label, "v", 0)]
        timeline.append(nc.Run(1.0))
    return replace(network, timeline=timeline)


def against_silicon(recording, network, folder):
    compared = differing = 0
    for label, name in PILOTNET.items():
        fired = raster(recording, label, network.population(label).size, STEPS)
        u, v = (recording.trace(label, variable).raw[1:] for variable in "uv")
        # The chip's probe reads 128 in the step of a spike.
        for suffix, ours in (("", fired), ("-u", u), ("-v", np.where(fired, 128, v))):
            if (name, suffix) not in (("conv-0", "-u"), ("conv-0", "-v")):
                chip = np.load(folder / f"{name}{suffix}.npy").T.reshape(STEPS, -1)
                compared, differing = compared + chip.size, differing + (chip != ours).sum()
    return compared, differing


def test_pilotnet_equals_the_loihi_recording(test_data):
    folder = test_data("lava-dl/pilotnet_lif")
    network = recorded(nc.load(folder / "network.net"), "u", "v")
    network = nc.load_inputs(folder / "image.npy", network, duration=STEPS).fill(network)
    program = nc.compile(with_resets(network), target="loihi2", placer="in-order")
    recording = nc.run(program)
    assert recording.traffic.delivered > 0
    assert against_silicon(recording, network, folder) == (4_911_840, 0)
    chip = np.load(folder / "input.npy").T.reshape(STEPS, -1)
    assert np.array_equal(raster(recording, "input", chip.shape[1], STEPS), chip)

    trace = recording.trace("conv-3", "u")
    changed = trace.raw.copy()
    changed[9, 1000] ^= 1
    recording.segments[0].traces["conv-3"]["u"] = replace(trace, raw=changed)
    assert against_silicon(recording, network, folder) == (4_911_840, 1)


def test_oxford_differs_from_slayer_only_by_the_strict_threshold(test_data):
    def events(name):
        rows, fired = np.load(test_data(f"lava-dl/oxford/{name}.npy")), np.zeros((2000, 200), int)
        fired[np.rint(rows[:, 2]).astype(int), rows[:, 0].astype(int)] = 1
        return fired

    network = nc.load(test_data("lava-dl/oxford/network.net"))
    recording = nc.run(nc.with_sample(network, spikes=events("input")), target="loihi")
    ours = raster(recording, "dense-1", 200, 2002)[:2000]

    def by_hand(fires):
        spikes = events("input")
        with h5py.File(test_data("lava-dl/oxford/network.net")) as file:
            for layer in file["layer"].values():
                arriving = 64 * spikes.astype(float) @ layer["weight"][()].T
                kept, threshold = 4096 - layer["neuron/vDecay"][()], layer["neuron/vThMant"][()]
                spikes, v = np.zeros(arriving.shape, int), 0
                for step in range(1, 2000):
                    v = np.trunc(v * kept / 4096) + arriving[step - 1]
                    spikes[step] = fires(v, 64 * threshold)
                    v *= 1 - spikes[step]
        return spikes

    reference = events("ground_truth")
    assert (ours.sum(), reference.sum(), (ours != reference).sum()) == (9632, 10178, 3014)
    assert np.array_equal(by_hand(np.greater), ours)
    assert np.array_equal(by_hand(np.greater_equal), reference)


def test_the_files_integers_are_kept(test_data):
    path = test_data("lava-dl/mnist/trained_mnist_network.net")
    network = nc.load(path)
    assert [part.size for part in network.populations] == [784, 128, 64, 10]
    assert network.outputs[0].latency == 3
    session = nc.Session(network, target="loihi")
    with h5py.File(path) as file:
        for index in range(3):
            given, label = file[f"layer/{index}/weight"][()], f"dense-{index}"
            held = np.zeros_like(given)
            for part in (part for part in network.projections if part.post == label):
                pre, post, weight, _ = session.realised(part.label)
                held[post, pre] += weight
            assert np.array_equal(held, given)
            cell = network.population(label).cell
            assert (cell.du, cell.dv, cell.vth) == (409, 410, 64)


def test_sigma_delta_pilotnet_gives_lavas_output(test_data):
    folder = test_data("lava-dl/pilotnet_sdnn")
    network, expected = nc.load(folder / "network.net"), np.load(folder / "output.npy")
    frame = nc.load_inputs(folder / "input.npy", network, encoder="current", duration=9)
    program = nc.compile(frame.fill(network).with_duration(9), "loihi2", placer="in-order")
    recording = nc.run(program)
    assert recording.traffic.delivered > 0
    assert not recording.overflows
    assert np.array_equal(recording.trace("dense-9", "out").raw[1:].T, expected)


def write(path, *layers, **neuron):
    """A layer with a `neuron` has those entries too, or no neurons for None."""
    neuron = {"type": "CUBA", "iDecay": 4096, "vDecay": 0, "vThMant": 1} | neuron
    with h5py.File(path, "w") as file:
        for index, layer in enumerate(layers):
            own = layer.get("neuron", {})
            own = {} if own is None else {f"neuron/{k}": v for k, v in (neuron | own).items()}
            for name, value in (layer | own).items():
                if name != "neuron":
                    file[f"layer/{index}/{name}"] = value
    return path


DENSE = {"type": "dense", "shape": [2], "weight": [[2, 0], [0, 2]]}
WINDOW = {"stride": [1, 1], "padding": [0, 0], "dilation": [1, 1], "kernelSize": [1, 1]}


def test_pooling_pads_its_far_edges_and_delays_are_the_senders(tmp_path):
    conv = WINDOW | {"type": "conv", "shape": [2, 3, 3], "inChannels": 1, "delay": [0, 3]}
    conv["weight"] = np.full((2, 1, 1, 1), 2)
    pool = WINDOW | {"type": "pool", "shape": [2, 2, 2], "stride": [2, 2], "kernelSize": [2, 2]}
    pool["weight"] = np.full((1, 1, 2, 2), 2)
    dense = {"type": "dense", "shape": [1], "weight": [[0, 0, 0, 0, 0, 0, 2, 0]]}
    network = nc.load(write(tmp_path / "a.net", conv, pool, {"type": "flatten"}, dense))
    sample = np.zeros((8, 1, 3, 3))
    sample[0, 0, 2, 1] = 1
    recording = nc.run(nc.with_sample(network, spikes=sample), target="loihi")
    pooled = recording.spikes("pool-1")
    assert (pooled.neurons.tolist(), pooled.steps.tolist()) == ([2, 6], [2, 5])
    assert recording.spikes("dense-3").steps.tolist() == [6]


def answers(network, **sample):
    """By step, as a run gives them. A batch has to give their sum."""
    (port,), (values,) = network.outputs, sample.values()
    recording = nc.run(nc.with_sample(network, **sample), target="loihi2")
    course = recording.trace(port.label, port.variable).raw[port.latency + 1 :]
    batch = nc.run_batch(network, np.array([values, values]), target="loihi2", threads=1)
    assert np.array_equal(batch.outputs, [course.sum(axis=0)] * 2)
    return course.tolist()


@pytest.mark.parametrize("spike_exp", [6, 3])
def test_sigma_delta_layers_send_changes_that_reach_their_threshold(tmp_path, spike_exp):
    hidden = {"type": "dense", "shape": [2], "weight": [[64], [-64]], "bias": [0, 8]}
    output = {"type": "dense", "shape": [1], "weight": [[2, 4]], "neuron": {"sigma_output": True}}
    layers = {"type": "input", "shape": [1]}, hidden, output
    path = write(tmp_path / "a.net", *layers, type="SDNN", vThMant=3)
    # The input sends 5, 0, 4 and -9, and the second neuron stops at 0.
    sums = [2 * 5 + 4 * 3, 2 * 5 + 4 * 3, 2 * 9, 4 * 8]
    expected = [[x << spike_exp] for x in sums]
    network, frames = nc.load(path, spike_exp=spike_exp), [[5], [7], [9], [0]]
    assert answers(network, values=frames) == answers(network, spikes=frames) == expected


def test_sigma_delta_layers_take_graded_spikes_without_input_neurons(tmp_path):
    layers = {"type": "input", "shape": [2], "neuron": None}, DENSE
    network = nc.load(write(tmp_path / "a.net", *layers, type="SDNN", sigma_output=True))
    assert answers(network, values=[[-3, 1], [5, 0]]) == [[-6, 2], [4, 2]]


@pytest.mark.parametrize(
    ("neuron", "expected"), [({"vThMant": 2**18 - 1}, [128, 128, 384]), (None, [128, 0, 256])]
)
def test_an_affine_layer_gives_its_voltage_or_its_sums(tmp_path, neuron, expected):
    affine = {"type": "dense", "shape": [1], "weight": [[2]], "neuron": neuron}
    network = nc.load(write(tmp_path / "a.net", affine))
    assert answers(network, spikes=[[1], [0], [2]]) == [[x] for x in expected]
    with pytest.raises(nc.Refusal, match="a layer follows it"):
        nc.load(write(tmp_path / "b.net", affine, affine))


def test_resonators_take_complex_weights(tmp_path):
    def loaded(kind, threshold):
        layer = {"type": "dense", "shape": [1], "weight/real": [[4]], "weight/imag": [[-2]]}
        quarter_turn = {"sinDecay": 4096, "cosDecay": 0}
        return nc.load(
            write(tmp_path / "a.net", layer, type=kind, vThMant=threshold, **quarter_turn)
        )

    kick = np.eye(6, 1)
    affine = answers(loaded("RF_PHASE", 2**18 - 1), spikes=kick)
    assert affine == [[-128], [256], [128], [-256], [-128], [256]]
    for kind, steps in (("RF_PHASE", [2, 6]), ("RF_IZHIKEVICH", [2])):
        recording = nc.run(nc.with_sample(loaded(kind, 2), spikes=kick), target="loihi2")
        assert recording.spikes("dense-0").steps.tolist() == steps


@pytest.mark.parametrize(
    ("layer", "neuron", "cause"),
    [
        ({}, {"type": "ADRF_PHASE"}, "type ADRF_PHASE"),
        ({}, {"type": "SDNN", "activation": "tanh"}, "activation is tanh"),
        ({"bias": [2, 0]}, {"type": "RF_PHASE"}, "no bias"),
        ({"type": "input"}, {"type": "RF_PHASE"}, "input layer of resonators"),
        ({}, {"gradedSpike": True}, "graded"),
        ({"type": "convT"}, {}, "'convT' layer"),
        ({"weight": [[0.5, 0], [0, 2]]}, {}, "not whole"),
        ({"bias": [1, 2, 3]}, {}, "3 biases"),
    ],
)
def test_what_has_no_exact_form_is_refused(tmp_path, layer, neuron, cause):
    with pytest.raises(nc.NeurochipError, match=cause):
        nc.load(write(tmp_path / "a.net", DENSE | layer, **neuron))


def test_every_reason_comes_at_once(tmp_path):
    layers = DENSE | {"type": "convT"}, DENSE | {"weight": [[0.5, 0], [0, 2]]}
    with pytest.raises(nc.Refusal) as refused:
        nc.load(write(tmp_path / "a.net", *layers, gradedSpike=True))
    causes = [reason.cause for reason in refused.value.reasons]
    assert [sum(x in y for y in causes) for x in ("convT", "graded", "not whole")] == [1, 2, 1]
