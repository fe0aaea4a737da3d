import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

import neurochip as nc
from neurochip.formats.connection_lists import read_connections
from neurochip.loading import open_model


def taking(*shape, dt=1.0):
    source = nc.Population("in", int(np.prod(shape)), nc.SpikeArray())
    return nc.Network([source], dt=dt, inputs=(nc.InputPort("in", shape),))


def saved(folder, text, name="list.csv"):
    (path := Path(folder) / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def test_encoders():
    values = np.array([0, 0.25, 1])
    assert np.argwhere(nc.encode(values, "latency", 5)).tolist() == [[0, 2], [3, 1]]
    assert nc.encode(-values, "current", 2).tolist() == [[0, -0.25, -1]] * 2
    assert nc.encode(values, "rate", 10_000).mean(axis=0) == pytest.approx(values, abs=0.015)
    with pytest.raises(nc.ModelError, match="from 0 to 255"):
        nc.encode(255 * values, "rate", 5)


def test_arrays_with_labels(tmp_path):
    data = np.random.default_rng(0).integers(2, size=(3, 5, 2, 4))
    np.savez(tmp_path / "a.npz", spikes=data, labels=[2, 0, 1])
    samples = nc.load_inputs(tmp_path / "a.npz", taking(2, 4))
    assert (samples.kind, samples.labels.tolist()) == ("spikes", [2, 0, 1])
    assert np.array_equal(list(samples), data.reshape(3, 5, 8))
    np.save(tmp_path / "one.npy", data[1] / 2)
    one = nc.load_inputs(tmp_path / "one.npy", taking(2, 4))
    assert (len(one), one.kind, one[0].tolist()) == (1, "values", (samples[1] / 2).tolist())
    with pytest.raises(nc.ModelError, match="samples first"):
        nc.load_inputs(data.swapaxes(0, 1), taking(2, 4), labels=[2, 0, 1])
    with pytest.raises(nc.ModelError, match=r"Give \(steps, 3, 3\)"):
        nc.load_inputs(data, taking(3, 3))


def test_each_encoded_image_has_its_own_draw():
    samples = nc.load_inputs(np.full((2, 4, 4), 0.5), taking(16), encoder="rate", duration=9)
    assert samples[0].shape == (9, 16)
    assert np.array_equal(samples[1], samples[1]) and not np.array_equal(*samples)


def test_a_pickle_is_not_opened(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}], object))
    with pytest.raises(nc.ModelError, match="pickle"):
        nc.load_inputs(tmp_path / "a.npz", taking(1))


def test_events_are_counted_into_frames():
    kind = [("x", "i2"), ("y", "i2"), ("p", "?"), ("t", "i8")]
    events = np.array([(3, 0, 1, 0), (1, 2, 0, 1999), (1, 2, 0, 1000), (0, 0, 0, 2000)], kind)
    samples = nc.load_inputs([events, events[:1]], taking(2, 3, 4), labels=[7, 8])
    frames = samples[0].reshape(-1, 2, 3, 4)
    assert np.argwhere(frames).tolist() == [[0, 1, 0, 3], [1, 0, 2, 1], [2, 0, 0, 0]]
    assert (frames[1].sum(), len(samples[1])) == (2, 1)
    with pytest.raises(nc.ModelError, match="x runs from 0 to 3"):
        nc.load_inputs(events, taking(2, 4, 3))
    events["t"] += 10**15
    with pytest.raises(nc.ModelError, match="too late"):
        nc.load_inputs(events, taking(2, 3, 4))


@pytest.mark.parametrize(
    "text",
    [
        "neuron,time\n2,1.5\n1200,1250\n",
        "\ufeffTime (s);Neuron ID;\r\n0,0015;2;\r\n\r\n1,25;1.200;\r\n",
        "Run 7\n\n,neuron,spikeTime [\u00b5s],note\n0,2,1500,first\n1,1200,1.25e6,\nTotal,2\n",
        "# NEST version: 3\nsender\ttime_ms\n2\t1.500\n1200\t1250.000\n",
        "# i t\n2.000e+00 1.5e+00\n1.2e+03 1.25e+03\n",
        "1.5 2\n1250 1200",
        'neuron,time\n"2","1.5"\nneuron,time\n"1,200","1,250.0"\n',
        "neuron,time\n,s\n2,0.0015\n1200,1.25\n",
        "```csv\nneuron,step\n\uff12,3\n1200,2500\n```\n",
        "neuron\ttime\r\n2\t1.5\r\n1200\t1250\r\n".encode("utf-16"),
        "neuron;t (\u00b5s)\n2;1500\n1200;1250000\n".encode("cp1252"),
    ],
)
def test_spike_lists_as_they_are_saved(tmp_path, text):
    [sample] = nc.load_inputs(saved(tmp_path, text), taking(1300, dt=0.5))
    assert np.argwhere(sample).tolist() == [[3, 2], [2500, 1200]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2\n3,4\n", "which column holds the neurons"),
        ("neuron;time\n1;1,250\n", "'1,250' may be a decimal mark"),
        ("neuron,time\n1,0.0015\n1,0.25\n", "unit of the spike times"),
        ("neuron,time\n1,2\n1,n/a\n", "line 3.*\n.*'n/a'"),
        ("neuron,time\n,min\n1,2\n", "known units"),
        ("neuron,time\n10,2\n", "Use 0 to 9"),
        ("1,x\n2,3.5\n", "line 1"),
        ("Zelle,Sekunden\n2,3.5\n", "no known header"),
        ("", "empty"),
    ],
)
def test_a_doubtful_spike_list_gets_its_cause(tmp_path, text, cause):
    with pytest.raises(nc.ModelError, match=cause):
        nc.load_inputs(saved(tmp_path, text), taking(10))


def test_a_spike_list_of_several_samples(tmp_path):
    path = saved(tmp_path, "trial,label,neuron,ms\n5,1,0,2\n4,0,1,0\n5,1,1,1\n")
    samples = nc.load_inputs(path, taking(2))
    assert samples.labels.tolist() == [0, 1]
    assert [np.argwhere(one).tolist() for one in samples] == [[[0, 1]], [[1, 1], [2, 0]]]


@pytest.mark.parametrize(
    "text",
    [
        "0 1 0.5 2\n3 2 0.25 10\n",
        "# columns = ['i', 'j', 'delay', 'weight']\r\n0\t1\t2\t0.5\r\n3\t2\t10\t0.25\r\n",
        "\ufeffTarget;Source;Weight (pA);Delay (s);Note\n1;0;500;0,002;x\n2;3;250;0,01;\n",
    ],
)
def test_connection_lists_as_they_are_saved(tmp_path, text):
    table, names = read_connections(saved(tmp_path, text), ["weight", "delay"])
    order = [0, 1, 2 + names.index("weight"), 2 + names.index("delay")]
    np.testing.assert_allclose(table[:, order], [[0, 1, 0.5, 2], [3, 2, 0.25, 10]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0 1 2\n", "3 columns"), ("i,j,wieght\n0,1,2\n", "Did you mean 'weight'"), ("\n", "empty")],
)
def test_a_doubtful_connection_list_gets_its_cause(tmp_path, text, cause):
    with pytest.raises(nc.ModelError, match=cause):
        read_connections(saved(tmp_path, text), ["weight", "delay"])


def test_recipes_as_they_are_typed(tmp_path):
    text = 'model = "CUBA"\r\ntarget = "loihi2"\r\nparameters.size = "200"\r\n'
    network = open_model(saved(tmp_path, text, "a.toml")).model
    assert sum(part.size for part in network.populations) == 200
    with pytest.raises(nc.ModelError, match="Did you mean 'cuba'"):
        open_model(saved(tmp_path, text.replace("CUBA", "cuba."), "a.toml"))


@pytest.mark.parametrize(
    ("times", "unit", "steps"), [([0.001, 0.3], "s", [1, 300]), ([1, 300], "ms", [1, 300])]
)
def test_events_in_another_unit_are_not_squeezed_into_one_step(times, unit, steps):
    events = {"t": np.array(times), "x": np.array([0, 1])}
    with pytest.raises(nc.ModelError, match="cannot tell the unit"):
        nc.load_inputs(events, taking(2))
    assert np.nonzero(nc.load_inputs(events, taking(2), time_unit=unit)[0])[0].tolist() == steps


def test_the_commands_take_a_sample(tmp_path):
    from neurochip.cli import app

    with h5py.File(model := tmp_path / "a.net", "w") as file:
        neuron = {"type": "CUBA", "iDecay": 4096, "vDecay": 0, "vThMant": 1}
        layer = {"type": "dense", "shape": [1], "weight": [[2, 0]]}
        for name, value in (layer | {f"neuron/{k}": v for k, v in neuron.items()}).items():
            file[f"layer/0/{name}"] = value
    np.save(tmp_path / "x.npy", [1.0, 0.0])
    options = ["--input", tmp_path / "x.npy", "--encoder", "rate", "--duration", 8, "--json"]
    command = ["run", model, *options, "-o", tmp_path / "out.npz"]
    result = CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
    assert json.loads(result.stdout)["target"] == "loihi2"
    spikes = nc.load_recording(tmp_path / "out.npz").spikes("dense-0")
    assert spikes.steps.tolist() == list(range(1, 9))
