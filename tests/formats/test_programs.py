"""A stored program holds all that runs it, whatever becomes of the compiler or of its file."""

import json
import os
import pickle
import signal
import sys
import tracemalloc
from dataclasses import replace

import nir
import numpy as np
import pytest
from networks import classifier, differing
from stored_samples import TARGETS, sample_network

import neurochip as nc
from neurochip.chips.spinnaker.quantizer import SpinnakerQuantizer
from neurochip.compiler.discretizer import Discretizer
from neurochip.compiler.scaler import Scaler
from neurochip.engines.cpu.interrupts import Interrupted
from neurochip.formats.archive import read_arrays, write_archive
from neurochip.formats.file_columns import FileColumn
from neurochip.model.connectors.seeded import Connector

with_pread = pytest.mark.skipif(sys.platform == "win32", reason="files are read whole")


def broken(*_, **__):
    raise AssertionError("it was compiled again")


def break_compiler(monkeypatch):
    monkeypatch.setattr(Discretizer, "circuits", broken)
    monkeypatch.setattr(Scaler, "circuits", broken)
    monkeypatch.setattr("neurochip.compiler.pipeline.map_graph", broken)
    monkeypatch.setattr(Connector, "blocks", broken)


def files_in(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def saved(folder, network, target="spinnaker", **options):
    nc.save_program(program := nc.compile(network, target, **options), folder / "a.nchip")
    return program, folder / "a.nchip"


def rewrite(path, edit):
    """Under a valid checksum."""
    with path.open("rb") as file:
        arrays = read_arrays(file)
    manifest = json.loads(arrays.pop("manifest").item())
    edit(manifest, arrays)
    columns = {name: arrays.pop(name) for name in list(arrays) if name.startswith("synapses_")}
    write_archive(path, "", 1, manifest, arrays, columns.items())


@pytest.mark.parametrize("target", TARGETS)
def test_a_program_opens_runs_and_deploys_without_the_compiler(tmp_path, monkeypatch, target):
    monkeypatch.setattr("neurochip.formats.networks.LISTED_SYNAPSES", 0)
    network = sample_network()
    program, path = saved(tmp_path, replace(network, timeline=[nc.Run(60)]), target)
    expected, short = nc.run(program), nc.run(program, 30.0)
    if target != "generic":
        nc.deploy(program, tmp_path / "compiled")
    break_compiler(monkeypatch)
    opened = nc.load(path)
    assert not differing(expected.segments, nc.run(opened, threads=2).segments)
    assert not differing(short.segments, nc.run(pickle.loads(pickle.dumps(opened)), 30.0).segments)
    assert opened.findings == program.findings
    opened.estimate()
    if target != "generic":
        nc.deploy(opened, tmp_path / "opened")
        assert files_in(tmp_path / "opened") == files_in(tmp_path / "compiled") != {}
    with pytest.raises(AssertionError, match="compiled again"):
        nc.run(opened, engine="float")


def test_a_trained_program_takes_batches_without_the_compiler(tmp_path, monkeypatch):
    network, spikes = classifier(5)[:2]
    program, path = saved(tmp_path, network, "loihi2")
    expected = nc.run_batch(program, spikes)
    break_compiler(monkeypatch)
    assert np.array_equal(nc.run_batch(nc.load(path), spikes).outputs, expected.outputs)


def test_an_opened_program_is_exported_and_compared_as_the_compiled_one(tmp_path):
    network = classifier(5)[0]
    source, *layers = network.populations
    layers = [replace(x, cell=nc.DiscreteLIF(du=0.5, dv=0.1)) for x in layers]
    program, path = saved(tmp_path, replace(network, populations=[source, *layers]), "loihi2")
    graphs = []
    for each in (program, nc.load(path)):
        nc.save_nir(each, tmp_path / "a.nir")
        nodes = nir.read(tmp_path / "a.nir").nodes.items()
        graphs.append({name: node.weight for name, node in nodes if hasattr(node, "weight")})
    assert graphs[0]
    np.testing.assert_equal(*graphs)
    program, path = saved(tmp_path, nc.load("cuba", size=100, duration=200.0))
    first, second = (nc.compare(x, repeats=0, diagnose=False) for x in (program, nc.load(path)))
    assert first.to_dict()["rungs"] == second.to_dict()["rungs"]


def test_an_opened_program_goes_on_from_the_compiled_ones_checkpoint(tmp_path):
    program, path = saved(tmp_path, sample_network())
    with pytest.raises(Interrupted):
        nc.run(
            program,
            checkpoint=tmp_path / "state",
            progress=lambda _: signal.raise_signal(signal.SIGINT),
        )
    assert (tmp_path / "state/state.npz").exists()
    resumed = nc.run(nc.load(path), checkpoint=tmp_path / "state")
    assert not differing(nc.run(program).segments, resumed.segments)


@pytest.mark.parametrize("target", TARGETS)
def test_the_float_rung_is_made_when_it_is_asked_for(tmp_path, monkeypatch, target):
    monkeypatch.setattr("neurochip.formats.networks.LISTED_SYNAPSES", 0)
    program, path = saved(tmp_path, sample_network(), target)
    for duration in (None, 45.0):
        runs = (nc.run(x, duration, engine="float").segments for x in (program, nc.load(path)))
        assert not differing(*runs)


def test_other_random_generators_leave_the_bits_and_refuse_the_float_rung(tmp_path, monkeypatch):
    monkeypatch.setattr("neurochip.formats.networks.LISTED_SYNAPSES", 0)
    cells = nc.Population("a", 30, nc.CurrExp(i_offset=np.linspace(0.8, 1.5, 30)))
    link = nc.Projection("a", "a", nc.FixedInDegree(30, 30, 5, weight=0.5, delay=1.0))
    program, path = saved(tmp_path, nc.Network([cells], [link], timeline=[nc.Run(80)]))
    monkeypatch.setattr(Connector, "_random", lambda *_: np.random.default_rng(1))
    assert not differing(nc.run(program).segments, nc.run(nc.load(path)).segments)
    with pytest.raises(nc.ModelError, match="'a -> a' now has other synapses"):
        nc.run(nc.load(path), engine="float")


@pytest.mark.parametrize(
    "dynamics",
    [
        nc.PairSTDP(w_max=1.0),
        nc.DopamineSTDP(w_max=1.0),
        nc.Hebbian(w_max=1.0, both=0.001),
        nc.TsodyksMarkram(),
        nc.Quantal(sites=3),
        nc.Stochastic(p=np.linspace(0, 1, 36)),
    ],
    ids=lambda x: type(x).__name__,
)
def test_each_kernel_of_a_synapse_is_found_by_its_name(tmp_path, dynamics):
    rule = nc.AllToAll(6, 6, weight=0.5, delay=nc.UniformInteger(1, 40))
    link = nc.Projection("a", "a", rule, dynamics=dynamics)
    network = nc.Network([nc.Population("a", 6, nc.CurrExp())], [link])
    for target in ("generic", "loihi2") if dynamics.learns else ("generic",):
        program, path = saved(tmp_path, network, target, allow=["parameter-range"])
        before, after = (
            x.quantized.circuits[0].pathways["a -> a"] for x in (program, nc.load(path))
        )
        assert after.plastic.rule is before.plastic.rule
        assert after.plastic.registers == before.plastic.registers
        np.testing.assert_equal(dict(after.plastic.synapses), dict(before.plastic.synapses))


def test_a_kernel_that_the_chip_does_not_list_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(SpinnakerQuantizer, "kernels", lambda *_: ())
    with pytest.raises(nc.ModelError, match="lists no kernel 'spinnaker_poisson'"):
        saved(tmp_path, sample_network())
    assert not list(tmp_path.iterdir())


def setting(label, *keys, to):
    def edit(manifest, _):
        table = manifest["circuits"][0][label]
        for key in keys[:-1]:
            table = table[key]
            table = table.get("items") or table.get("fields") or table
        table[keys[-1]] = to

    return edit


def column(label, name, change):
    def edit(manifest, arrays):
        key = f"{manifest['circuits'][0][label]['synapses']}_{name}"
        arrays[key] = change(arrays[key])

    return edit


def values(*numbers, dtype="int64"):
    return {"values": numbers, "dtype": dtype}


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (setting("cells", "rule", to="os.system"), "lists no kernel"),
        (setting("cells", "rule", to="spinnaker_curr_exp_float"), "lists no kernel"),
        (setting("noise", "rule", to="spinnaker_curr_exp"), "damaged"),
        (setting("cells", "rule", to="spinnaker_pair"), "lists no kernel"),
        (setting("stdp", "plastic", "rule", to="spinnaker_curr_exp"), "damaged"),
        (setting("cells", "drive", to={"kind": "Popen", "fields": {}}), "does not know"),
        (setting("cells", "drive", "offset", to=values(1, 2)), "drive is of the wrong"),
        (setting("cells", "constants", "leak", to=values(1, 2)), "leak is of the wrong"),
        (setting("cells", "constants", "leak", to=values(1, dtype="object")), "no numbers"),
        (setting("listed", "events", to=[values(1), values(4)]), "source of a spike"),
        (setting("cells", "constants", "leak", to=2**40), "damaged"),
        (setting("noise", "constants", "generator", to=4000), "generator is out of"),
        (setting("noise", "constants", to={"items": {"regime": 1.5}}), "rate is out of"),
        (setting("noise", "shared", to=values(1, dtype="uint32")), "generator's state"),
        (setting("gamma", "constants", "end", to=3), "place in a table"),
        (setting("gamma", "constants", "dead", to=-1), "dead time"),
        (setting("hiss", "waveform", "every", to=0), "every of a current"),
        (setting("hiss", "neurons", to=values(12)), "neuron of a current"),
        (setting("steps", "waveform", "steps", to=values(30, 10)), "do not rise"),
        (setting("stdp", "receptor", to=7), "receptor is out of"),
        (setting("stdp", "plastic", "constants", "start", to=9000), "in a table"),
        (setting("stdp", "plastic", "synapses", to={"items": {"post": 99}}), "damaged"),
        (setting("stdp", "plastic", "synapses", to={"items": {"delay": 99}}), "delay is out of"),
        (setting("stdp", "plastic", "posts", to={"items": {"count": 99}}), "rule is of the wrong"),
        (setting("noise -> cells", "stats", "longest_delay", to=2), "delay of a synapse"),
        (setting("noise -> cells", "stats", "shortest_delay", to=0), "delay is out of"),
        (column("noise -> cells", "post", lambda x: x + 12), "post of a synapse"),
        (column("noise -> cells", "post", lambda x: x[1:]), "wrong type or shape"),
        (column("noise -> cells", "post", lambda x: x.astype("i1")), "wrong type or shape"),
        (column("noise -> cells", "rows", lambda x: x[[0, 2, 1, 3, 4, 5]]), "out of order"),
    ],
)
def test_numbers_that_would_mislead_a_kernel_are_refused(tmp_path, edit, words):
    rewrite(path := saved(tmp_path, sample_network())[1], edit)
    with pytest.raises(nc.ModelError, match=words) as error:
        nc.load(path)
    assert "a.nchip" in str(error.value)


@pytest.fixture
def large(tmp_path, monkeypatch):
    """Synapses that stay in the file: some ordered by sender, and some not."""
    monkeypatch.setattr("neurochip.formats.archive.LARGE_FILE", 0)
    monkeypatch.setattr("neurochip.formats.networks.LISTED_SYNAPSES", 0)
    monkeypatch.setattr("neurochip.engines.cpu.bands._BAND", 5000)
    cells = nc.Population("a", 400, nc.CurrExp(i_offset=np.linspace(0.7, 1.3, 400)))
    delay = nc.UniformInteger(1, 12)
    up = nc.FixedProbability(400, 400, 0.5, weight=nc.Uniform(0, 0.02), delay=delay)
    down = nc.FixedInDegree(400, 400, 200, weight=nc.Uniform(-0.02, 0), delay=delay)
    links = [nc.Projection("a", "a", up), nc.Projection("a", "a", down, "inhibitory")]
    network = nc.Network([cells], links, timeline=[nc.Run(80)])
    program, path = saved(tmp_path, network, neurons_per_core=100)
    return path, nc.run(program).segments


@with_pread
@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_program_outlives_its_file(large, threads):
    (path, expected), opened = large, nc.load(large[0])
    for pathway in opened.quantized.circuits[0].pathways.values():
        assert isinstance(pathway.synapses.columns["post"], FileColumn)
    nc.save_program(opened, path)
    assert not differing(expected, nc.run(nc.load(path), threads=threads).segments)
    saved(path.parent, sample_network())
    assert not differing(expected, nc.run(opened, threads=threads).segments)
    path.unlink()
    assert not differing(expected, nc.run(pickle.loads(pickle.dumps(opened))).segments)


@with_pread
@pytest.mark.parametrize("share", [0, 1])
def test_a_large_file_that_is_written_over_in_place_gets_an_error(large, share):
    opened = nc.load(path := large[0])
    path.write_bytes(b"\xff" * path.stat().st_size * share)
    with pytest.raises(nc.ModelError, match="written over since it was opened"):
        nc.run(opened)


@with_pread
def test_synapses_in_a_large_file_are_checked_as_they_are_read(large):
    rewrite(large[0], column("a -> a", "post", lambda x: x + 1))
    with pytest.raises(nc.ModelError, match="post is out of range"):
        nc.run(nc.load(large[0]))


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_changed_byte_in_a_large_file_is_noticed_as_it_opens(large, share):
    data = bytearray(large[0].read_bytes())
    data[int(share * len(data))] ^= 1
    large[0].write_bytes(data)
    with pytest.raises(nc.ModelError, match="does not match its checksum"):
        nc.load(large[0])


@pytest.mark.skipif(sys.platform != "linux", reason="it counts descriptors in /proc")
def test_a_file_is_closed_with_its_program(large):
    before = len(os.listdir("/proc/self/fd"))
    nc.load(large[0])
    assert len(os.listdir("/proc/self/fd")) <= before


def test_damaged_tables_in_a_file_give_other_results(large):
    def cut(_, arrays):
        arrays["mapping_table_route"][0] = 0

    path, expected = large
    rewrite(path, cut)
    assert differing(expected, nc.run(nc.load(path)).segments)


def test_saving_holds_one_projection_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("neurochip.formats.networks.LISTED_SYNAPSES", 0)
    rule = nc.AllToAll(300, 300, weight=nc.Uniform(0, 0.01), delay=1.0)
    links = [nc.Projection("a", "a", rule, label=str(k)) for k in range(40)]
    program = nc.compile(nc.Network([nc.Population("a", 300, nc.CurrExp())], links))
    tracemalloc.start()
    nc.save_program(program, tmp_path / "a.nchip")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * rule.count * 4 / 2
