"""MPI ranks share one simulation, and change no bit."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from equation_networks import equation_network, eventful_equations
from networks import differing, random_network

import neurochip as nc
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.plastic_synapses import PlasticSynapses
from neurochip.model.imperfections import Imperfections
from neurochip.support.mpi import world

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(not (MPIEXEC or os.environ.get("CI")), reason="needs mpiexec")

RUN_EACH = """
import sys
import neurochip as nc
from neurochip.model.imperfections import Imperfections
from neurochip.support.mpi import world
for name in sys.argv[2:]:
    program = nc.load(name)
    for engine in ("emulator", "float"):
        recording = nc.run(program, engine=engine, threads=int(sys.argv[1]))
        if world().rank == world().size - 1:
            nc.save_recording(recording, f"{name}.{engine}.npz")
recording = nc.run(program, imperfections=Imperfections(0.05, 0.5))
if world().rank == world().size - 1:
    nc.save_recording(recording, "imperfect.npz")
"""
# As if MPI took only a few items in a message.
IN_PIECES = """
import os
import numpy as np
from mpi4py import MPI
from neurochip.support import mpi as ranks
class Narrow(MPI.Intracomm):
    allgather = None
    def Allreduce(self, own, total):
        assert own.size <= 5
        super().Allreduce(own, total)
ranks._MOST_ITEMS = 5
for name in [name for name in os.environ if name.startswith(("PMI", "OMPI_COMM"))]:
    del os.environ[name]
os.environ["PMIX_RANK"] = str(MPI.COMM_WORLD.rank)
job, values = ranks.Ranks(Narrow(ranks.world().communicator)), np.arange(12).reshape(3, 4).T
assert np.array_equal(job.summed(values * (job.rank + 1)), 3 * values)
assert np.array_equal(job.gathered(values + job.rank), [values, values + 1])
"""
SCRIPT = """
import neurochip.pynn as sim
sim.setup(timestep=1.0)
cells = sim.Population(200, sim.IF_curr_exp(i_offset={offset}), label="cells")
sim.Projection(cells, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=0.01, delay=2.0))
cells.record("spikes")
sim.run(50.0)
{between}
sim.run(50.0)
spikes = sum(cells.get_spike_counts().values())
print(f"rank {{sim.rank()}} of {{sim.num_processes()}} saw {{spikes}}\\n", end="")
"""


def mpiexec(ranks, folder, *arguments):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *arguments]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=300, check=False
    )


def eventful(learns):
    """With delays from 3 steps, so that static ranks trade spikes only every third."""
    network = random_network(7, sizes=(200, 90), steps=90, longest_delay=8)
    projections = [
        replace(item, synapses=replace(item.synapses, delay=item.synapses.delay + 2))
        for item in network.projections
    ]
    if learns:
        projections[0] = replace(projections[0], dynamics=nc.PairSTDP(w_max=1.5), sample_every=40)
    weaker = replace(projections[1].synapses, weight=projections[1].synapses.weight / 2)
    change = nc.Change(replace(projections[1], synapses=weaker))
    timeline = [nc.Run(50), change, nc.Run(40), nc.Reset(), nc.Run(20)]
    return replace(network, projections=projections, timeline=timeline)


@pytest.mark.parametrize(("ranks", "threads"), [(1, 2), (2, 2), (4, 1)])
def test_ranks_and_threads_change_no_bit(tmp_path, ranks, threads):
    programs = {
        "static.nchip": nc.compile(eventful(False), "loihi2"),
        "learning.nchip": nc.compile(eventful(True), "spinnaker"),
    }
    alone = {}
    for name, program in programs.items():
        nc.save_program(program, tmp_path / name)
        alone |= {
            f"{name}.{e}.npz": nc.run(program, engine=e, threads=1) for e in ("emulator", "float")
        }
    alone["imperfect.npz"] = nc.run(program, imperfections=Imperfections(0.05, 0.5))
    assert alone["imperfect.npz"].imperfect.total.late
    result = mpiexec(ranks, tmp_path, "-c", RUN_EACH, str(threads), *programs)
    assert result.returncode == 0, result.stderr
    for name, expected in alone.items():
        shared = nc.load_recording(tmp_path / name)
        assert not differing(expected.segments, shared.segments)
        assert (shared.overflows, shared.imperfect) == (expected.overflows, expected.imperfect)
        assert not expected.traffic or shared.traffic.sent == expected.traffic.sent
        assert not expected.traffic or shared.traffic.delivered == expected.traffic.delivered
    learned = alone["learning.nchip.emulator.npz"].weights("cells 0 -> cells 0", 0).raw
    assert (learned[0] != learned[-1]).any()


def test_a_rank_holds_only_the_changing_synapses_onto_its_neurons():
    circuit = nc.compile(eventful(True), "spinnaker").quantized.circuits[0]
    pathway, whole = circuit.pathways["cells 0 -> cells 0"], Layout.of(circuit, 1, None)
    bounds = np.array([0, whole.first["cells 0"] + 128, whole.neurons])
    post = pathway.synapses.gather().post
    for rank, own in enumerate((post < 128, post >= 128)):
        layout = replace(whole, bounds=bounds, own=range(rank, rank + 1))
        held = PlasticSynapses(pathway, circuit, layout, np.int32, None)
        assert sorted(held.ids) == np.flatnonzero(own).tolist() != []
        assert (held.synapses["post"] == post[held.ids]).all()


EQUATIONS = """
import pickle
import neurochip as nc
from neurochip.support.mpi import world
with open("networks.pickle", "rb") as file:
    cells, synapses = pickle.load(file)
recording = nc.run(cells, target="generic")
if world().rank:
    nc.save_recording(recording, "shared.npz")
try:
    nc.run(synapses, target="generic")
except nc.Refusal as refusal:
    print(refusal.headline + "\\n", end="")
"""


def test_ranks_measure_and_run_cells_from_equations_and_refuse_such_synapses(tmp_path):
    networks = eventful_equations(200, synapses=False), equation_network()
    (tmp_path / "networks.pickle").write_bytes(pickle.dumps(networks))
    result = mpiexec(2, tmp_path, "-c", EQUATIONS)
    assert result.returncode == 0, result.stderr
    alone, shared = (
        nc.run(networks[0], target="generic"),
        nc.load_recording(tmp_path / "shared.npz"),
    )
    assert not differing(alone.segments, shared.segments)
    assert result.stdout.splitlines() == ["projection 'taught' cannot be shared by MPI ranks"] * 2


SLURM = {"PMIX_NAMESPACE": "slurm.pmix.7.0", "PMIX_RANK": "0"}


@pytest.mark.parametrize(
    ("variables", "found", "expected"),
    [
        ({}, 2, 1),
        ({"PMI_SIZE": "1", "PMI_RANK": "0"}, 2, 1),
        ({"PMIX_RANK": "0"}, 2, 2),
        ({"PMIX_RANK": "1", "NEUROCHIP_MPI": "0"}, 2, 1),
        (SLURM | {"SLURM_STEP_NUM_TASKS": "2"}, 2, 2),
        (SLURM | {"SLURM_STEP_NUM_TASKS": "1"}, 2, 1),
        ({"PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "1"}, 2, 2),
        ({"PMIX_RANK": "0"}, 1, 1),
        ({"PMIX_RANK": "0"}, None, 1),
        ({"PMIX_RANK": "1"}, None, "install an MPI library"),
        ({"PMIX_RANK": "1"}, 1, "finds this one alone"),
        ({"OMPI_COMM_WORLD_SIZE": "2"}, 1, "finds this one alone"),
    ],
)
def test_a_launcher_is_noticed(variables, found, expected, monkeypatch):
    """`found` is the size that the MPI library gives, if there is one."""
    everyone = SimpleNamespace(rank=0, size=found, Dup=lambda: everyone)
    everyone.Split_type = lambda kind: everyone
    library = found and SimpleNamespace(
        MPI=SimpleNamespace(COMM_WORLD=everyone, COMM_TYPE_SHARED=1)
    )
    monkeypatch.setitem(sys.modules, "mpi4py", library)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr("neurochip.support.mpi.os", SimpleNamespace(environ=variables))
    if isinstance(expected, str):
        with pytest.raises(nc.NeurochipError, match=expected):
            world.__wrapped__()
    else:
        assert world.__wrapped__().size == expected


def test_messages_go_in_pieces_under_a_launcher_that_gives_no_size(tmp_path):
    result = mpiexec(2, tmp_path, "-c", IN_PIECES)
    assert result.returncode == 0, result.stderr


def test_a_script_and_the_command_run_under_mpi(tmp_path):
    (tmp_path / "model.py").write_text(SCRIPT.format(offset=1.0, between=""))
    lines = sorted(mpiexec(2, tmp_path, "model.py").stdout.splitlines())
    summary = json.loads(
        mpiexec(2, tmp_path, "-m", "neurochip", "run", "model.py", "--json").stdout
    )
    spikes = summary["populations"]["cells"]["spikes"]
    assert spikes > 0
    assert lines == [f"rank {rank} of 2 saw {spikes}" for rank in (0, 1)]


@pytest.mark.parametrize(
    ("offset", "between", "words"),
    [
        ("1.0", "assert sim.rank() == 0, 'the second is unwell'", "the second is unwell"),
        ("1.0, tau_m=20.0 + sim.rank()", "", "different networks"),
    ],
)
def test_a_failing_rank_ends_the_job_with_its_message(tmp_path, offset, between, words):
    (tmp_path / "model.py").write_text(SCRIPT.format(offset=offset, between=between))
    result = mpiexec(2, tmp_path, "model.py")
    assert result.returncode
    assert words in result.stderr
