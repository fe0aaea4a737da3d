"""A script that tries where sPyNNaker departs from PyNN, and stores what it saw in a JSON file.

It runs unedited on the real sPyNNaker and on this backend.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pyNN.spiNNaker as sim
import spynnaker_extra_cells
import spynnaker_grids
from pyNN.random import RandomDistribution
from spynnaker.pyNN.utilities import neo_convertor


def described(block):
    return [
        {
            "name": segment.name,
            "trains": [
                [x.annotations["source_index"], x.annotations["source_id"], x.t_start, x.t_stop, x]
                for x in segment.spiketrains
            ],
            "signals": [
                [x.name, x.annotations["channel_names"], x.annotations["source_ids"], x.shape, x]
                + [x.t_start, x.sampling_period.rescale("ms")] * bool(x.size)
                for x in segment.analogsignals
            ],
        }
        for segment in block.segments
    ]


def views():
    sim.setup(1.0)
    sim.Population(2.0, sim.IF_curr_exp())
    cells = sim.Population(6, sim.IF_curr_exp(tau_refrac=2.0))
    cells[[4, 0, 2]].set(i_offset=[4.0, 3.0, 2.0])
    cells[[5, 1, 3]][[2, 0]].initialize(v=[-60.0, -55.0])
    cells[::-2][:2].set(cm=lambda index: 2.0 ** (index - 4))
    cells[1].i_offset = 0.5
    cells[[3, 2]].tau_m = [8.0, 16.0]
    cells[3:][1].v_reset = -70.0
    yield {name: list(cells.get(name)) for name in ("i_offset", "cm", "tau_m", "v_reset")}
    yield dict(cells[[4, 0]].get(["cm", "i_offset"]).items()), cells[4].id, len(cells[[1, 1]])
    cells[[4, 2]].record("spikes")
    cells[[5, 0, 3]].record("v")
    cells[1].record("v")
    cells[0].record(["gsyn_inh", "gsyn_exc"])
    sim.run(12)
    for view in (cells, cells[[4, 3, 0, 2]], cells[[5, 4, 2, 0]][[3, 0, 1]], cells[::-1]):
        yield described(view.get_data()), list(view.get_spike_counts().items())
        yield view.spinnaker_get_data("spikes"), view.spinnaker_get_data("v")
        yield view.spinnaker_get_data("v", as_matrix=True), view.mean_spike_count()
        yield [neo_convertor.convert_data(view.get_data(), name) for name in ("spikes", "v")]


def intervals_and_clearing():
    sim.setup(1.0)
    cells = sim.Population(3, sim.IF_curr_exp(i_offset=[0.5, 4.0, 20.0], tau_refrac=0.0))
    cells.record("spikes", sampling_interval=3)
    cells.record("v", sampling_interval=4)
    cells.record("gsyn_exc", sampling_interval=6)
    sim.run(11)
    yield described(cells[[2, 0]].get_data(["v", "spikes"], clear=True))
    yield described(cells.get_data())
    # sPyNNaker does not reset its count of samples, so this ends where every interval does.
    sim.run(13)
    yield described(cells.get_data()), cells.spinnaker_get_data("v")
    yield list(cells.get_spike_counts().items())
    cells[[2, 1]].write_data("cells.csv", ["spikes", "v"])
    lines = Path("cells.csv").read_text().splitlines()
    yield lines[lines.index("spikes,spikes") :]
    sim.reset()
    sim.run(9)
    yield described(cells.get_data("v"))
    cells.write_data("cells.pkl", "gsyn_exc", clear=True)
    sim.run(6)
    yield described(cells.get_data(["gsyn_exc", "v"]))


def state():
    sim.setup()
    yield sim.get_time_step()
    sim.end()
    sim.setup("auto")
    current = sim.Population(2, sim.IF_curr_exp())
    conductance = sim.Population(1, sim.IF_cond_exp(isyn_exc=8.0))
    current.initialize(isyn_inh=1.0)
    for cells in (current, conductance):
        cells.record("v")
    sim.run(4)
    current.initialize(v=-60.0)
    current[1].set_state(v=-58.0)
    sim.run(4)
    sim.reset()
    sim.run(3)
    yield described(current.get_data()), described(conductance.get_data())


def inputs():
    sim.setup(1.0)
    sources = [
        sim.DCSource(amplitude=1.0, start=2.7, stop=5.7),
        sim.StepCurrentSource(times=[1.6, 4.6, 7.9], amplitudes=[1.0, 2.0, -1.0]),
        sim.ACSource(start=2.6, stop=9.0, amplitude=1.0, offset=0.2, frequency=100.0, phase=30.0),
    ]
    groups = [sim.Population(3, sim.IF_curr_exp()) for _ in sources]
    for source, cells in zip(sources, groups, strict=True):
        cells[[2, 0]].inject(source)
        cells.record("v")
    listed = sim.Population(3, sim.SpikeSourceArray([[4.2, 1.0004], [], [3.0, 3.0]]))
    listed[:1].record("spikes")
    noise = sim.Population(2, sim.SpikeSourcePoisson(3000.0, [2.4, 2.6], 3.0), seed=1)
    noise.record("spikes")
    sim.run(11)
    yield [described(cells.get_data()) for cells in groups]
    listed[1:2].set(spike_times=[13.0])
    sim.run(4)
    yield described(listed.get_data())
    yield described(noise.get_data())


def trials():
    sim.setup(1.0)
    kind = sim.IF_curr_exp(i_offset=RandomDistribution("uniform", (0.0, 0.5)))
    twins = [sim.Population(4, kind) for _ in "ab"]
    noise = sim.Population(4, sim.SpikeSourcePoisson(300.0))
    noise.record("spikes")
    for cells in twins:
        cells.record("v")
    twins[1].initialize(v=RandomDistribution("uniform", (-65.0, -55.0)))
    for _ in range(2):
        sim.run(20)
        sim.reset()
    first, second = ([x.analogsignals[0].magnitude for x in c.get_data().segments] for c in twins)
    trains = [[x.magnitude.tolist() for x in one.spiketrains] for one in noise.get_data().segments]
    rises = [v[0][-1] - np.exp(-19 / 20) * (v[0][0] + 65) for v in (first, second)]
    yield {
        "the same spikes": trains[0] == trains[1] and any(trains[0]),
        "the same parameters": np.allclose(first[0][-1], first[1][-1], 0, 0.05),
        "the same initial values": np.allclose(second[0][0], second[1][0], 0, 0.05),
        "the same draws in both populations": np.allclose(*rises, 0, 0.05),
    }


def connections():
    sim.setup(1.0)
    pre, post = (sim.Population(4, sim.IF_curr_exp(), structure=sim.Line()) for _ in "ab")
    pairs, static = [(3, 0), (0, 2), (0, 1)], sim.StaticSynapse
    learning = sim.STDPMechanism(
        sim.SpikePairRule(), sim.AdditiveWeightDependence(0, 4), weight=[1.0, 2.0, 3.0], delay=1
    )
    cases = [
        (pre, post, sim.FromListConnector(pairs), static([0.5, -1.0, 2.0], [3, 1, 2.4])),
        (pre, post, sim.FromListConnector([(1, 1, 0.25)], ["weight"]), static(9.0, [4])),
        (pre, post, sim.FromListConnector([(0, 0, 1.0, 0.0), (1, 7, 1.0, 1.0)]), None),
        (pre, post, sim.FromListConnector([(0, 2, 3, 1), (1, 1, 2, 4)]), None),
        (post, pre, sim.FromListConnector(pairs, verbose=False), learning),
        (pre[1:3], post[2:], sim.OneToOneConnector(), static(1.0, 0.2)),
        (post[:2], post[1:3], sim.AllToAllConnector(False), static(0.5, 2)),
        (pre[3], post[0], sim.AllToAllConnector(), static(0.5)),
        (pre, post, sim.ArrayConnector(np.eye(4, k=1, dtype=int)), static(1.0)),
        (pre, post, sim.IndexBasedProbabilityConnector("1.0 * (i > j + 1)"), static(1.0)),
        (pre, post, sim.AllToAllConnector(), static("2.0 ** -d", "1 + d")),
        (pre, post, sim.DistanceDependentProbabilityConnector("1.0 * (d < 2)"), static(0.5)),
        (pre[:2], post[:1], sim.FixedNumberPreConnector(2.0), static(1.0)),
    ]
    made = [sim.Projection(*case) for case in cases]
    sim.run(2)
    for projection in made:
        yield list(projection.get(["weight", "delay"], "list"))
        yield list(projection.get(["target", "weight"], "list", with_address=False))
        yield np.nan_to_num(list(projection.get("weight", "array")), nan=-1)


def grids():
    yield from spynnaker_grids.currents(5)


def rewiring():
    """On one row of cells, and with no other input, where the firmware's defects do not show."""
    sim.setup(1.0)
    times = [[float(t) for t in range(k, 40, 7)] for k in range(12)]
    sources = sim.Population(12, sim.SpikeSourceArray(times))
    cells = sim.Population(12, sim.IF_curr_exp())
    for population in (sources, cells):
        population.set_max_atoms_per_core(6)
    formation = sim.DistanceDependentFormation((1, 12), 0.8, 3.0)
    parts = sim.RandomSelection(), formation, sim.RandomByWeightElimination(2.0, 0.3)
    kind = sim.StructuralMechanismStatic(*parts, 1e4, 1.5, 3.0, 4, seed=3, weight=2.5)
    projection = sim.Projection(sources, cells, sim.OneToOneConnector(), kind)
    cells.record("gsyn_exc")
    for _ in range(2):
        sim.run(20)
        yield sorted(map(tuple, projection.get(["weight", "delay"], "list")))
    yield cells.spinnaker_get_data("gsyn_exc", as_matrix=True)


HABITS = views, intervals_and_clearing, state, inputs, trials, connections, grids, rewiring
HABITS += (spynnaker_extra_cells.extra_cells,)

if __name__ == "__main__":
    seen = {}
    for habit in HABITS:
        seen[habit.__name__] = list(habit())
        sim.end()
    Path(sys.argv[1]).write_text(json.dumps(seen, default=lambda x: np.asarray(x).tolist()))
