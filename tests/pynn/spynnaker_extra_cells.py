"""Each cell of `extra_models` with sPyNNaker's own arguments, and with those that meet a defect."""

import numpy as np
import pyNN.spiNNaker as sim

STEP, STEPS, SIZE = 0.5, 80, 5
LEAKY = {"cm": 0.25, "i_offset": [0.0, 0.1, 0.2, 0.3, 0.4], "tau_refrac": 1.0, "v": -60.0}
THREE = {"tau_syn_E2": 0.7, "isyn_exc": 0.3, "isyn_exc2": 0.1, "isyn_inh": 0.2}
# Its arguments, and the weight of each input.
CELLS = {
    "IF_curr_dual_exp": (LEAKY | THREE, 1.0),
    "IF_curr_exp_sEMD": (LEAKY | THREE | {"scaling_factor": 4.0, "multiplicator": 0.5}, 1.0),
    "Izhikevich_cond": ({"i_offset": 5.0, "u": -13.0, "isyn_exc": 20.0}, 0.1),
    "Izhikevich_cond_dual": (THREE | {"i_offset": 5.0, "isyn_exc2": 30.0}, 0.1),
    "IFCurrDeltaCa2Adaptive": (LEAKY | {"i_ca2": 0.1}, 3.0),
    "IFTruncDelta": ({"cm": 2.0, "v_thresh": [1.0, 2.0, 0.25, 3.0, 4.0]}, 0.75),
    "IFCondExpStoc": (LEAKY | {"du_th": 2.0}, 0.03),
    "IFCurrDeltaFixedProb": ({"p_thresh": 0.5, "seed": 1}, 1.0),
    "StocExp": ({"tau": [1.0, 0.4, 1.5, 2.0, 5.0], "bias": -1.0, "seed": 2}, 1.3),
    "StocExpStable": ({"v_init": 1.0, "tau": [0.1, 0.2, 1.02, 2.0, 0.01], "seed": 3}, 1.3),
    "StocSigma": ({"tau_refrac": [0, 1, 1, 2, 2], "refract_init": 2, "bias": 1.0, "seed": 4}, 1.3),
}


def extra_cells():
    sim.setup(timestep=STEP)
    random, recorded = np.random.default_rng(0), []
    times = [np.flatnonzero(random.random(STEPS) < 0.1) * STEP for _ in range(3 * SIZE)]
    source = sim.Population(3 * SIZE, sim.SpikeSourceArray([own.tolist() for own in times]))
    for name, (given, weight) in CELLS.items():
        cells = sim.Population(SIZE, getattr(sim.extra_models, name)(**given), n_synapse_cores=0)
        receptors = ["excitatory", "inhibitory", "excitatory2"][: 2 + ("tau_syn_E2" in given)]
        for k, receptor in enumerate(receptors):
            rows = [(k * SIZE + i, i, weight / (1 + k % 2), 1.0) for i in range(SIZE)]
            sim.Projection(source, cells, sim.FromListConnector(rows), receptor_type=receptor)
        own = ["ex_input", "in_input", "prob"] if name[:4] == "Stoc" else ["gsyn_exc", "gsyn_inh"]
        cells.record(["spikes", "v", *own])
        recorded.append((name, cells, ["v", *own]))
    sim.run(STEPS * STEP)
    for name, cells, variables in recorded:
        # In the core's own units, so that one bit shows.
        traces = [np.rint(cells.spinnaker_get_data(x, as_matrix=True) * 2**16) for x in variables]
        yield {name: [cells.spinnaker_get_data("spikes"), traces]}
