"""Random connectors between grids, for sPyNNaker and for us: `spynnaker_grids.py OUT COUNT`.

Each source fires once, in a step of its own, so the currents show every synapse.
"""

import sys

import numpy as np
import pyNN.spiNNaker as sim

random = np.random.default_rng(0)
SHIFTS = {"additional_parameters": {"max_expected_summed_weight": [100.0, 100.0]}}


def pair(least, most):
    return tuple(random.integers(least, most + 1, 2).tolist())


def weights(*shape):
    return random.integers(-8, 9, shape) * 2.25


def grid(shape, kind, **options):
    structure = sim.Grid2D(shape[0] / shape[1])
    cells = sim.Population(int(np.prod(shape)), kind, structure=structure, **options)
    # Several cores, where the grid can be halved.
    cells.set_max_atoms_per_core(tuple(x if x % 2 else x // 2 for x in shape))
    return cells


def convolution(shape):
    kernel = weights(*(2 * np.array(pair(0, 2)) + 1))
    options = {"strides": pair(1, 3), "padding": pair(0, 2), "pool_shape": pair(1, 3)}
    connector = sim.ConvolutionConnector(kernel, **options)
    cells = grid(connector.get_post_shape(shape), sim.IF_curr_exp(), **SHIFTS)
    return cells, connector, sim.Convolution(delay=float(random.integers(1, 5))), "excitatory"


def pool_dense(shape):
    pool, size = int(random.integers(1, 4)), int(random.integers(1, 6))
    pools = sim.PoolDenseConnector.get_post_pool_shape(shape, pool)
    connector = sim.PoolDenseConnector(weights(*pools, size), pool_shape=pool)
    synapse = sim.PoolDense(delay=float(random.integers(1, 5)))
    return sim.Population(size, sim.IF_curr_exp(), **SHIFTS), connector, synapse, "excitatory"


def kernel(shape):
    post, size = pair(2, 4), pair(1, 4)
    # With longer steps among the sources, sPyNNaker's rows are too short, and it stops.
    step = pair(1, 2)
    steps = {"pre_sample_steps_in_post": step, "post_sample_steps_in_pre": np.add(step, pair(0, 1))}
    steps |= {"pre_start_coords_in_post": pair(0, 1), "post_start_coords_in_pre": pair(0, 2)}
    delays = random.integers(1, 5, size).astype(float)
    connector = sim.KernelConnector(shape, post, size, np.abs(weights(*size)), delays, **steps)
    return (
        sim.Population(int(np.prod(post)), sim.IF_curr_exp(), **SHIFTS),
        connector,
        None,
        "inhibitory",
    )


def offset(shape):
    shift, wrap = int(random.integers(-3, 4)), bool(random.integers(2))
    connector = sim.extra_models.OneToOneOffsetConnector(shift, wrap, shape[0])
    cells = sim.Population(int(np.prod(shape)), sim.IF_curr_exp(), **SHIFTS)
    return cells, connector, sim.StaticSynapse(weight=2.25), "excitatory"


def currents(count):
    sim.setup(timestep=1.0)
    targets = []
    for k in range(count):
        make = (convolution, pool_dense, convolution, kernel, offset)[k % 5]
        shape = tuple(random.choice([6, 12], 2).tolist()) if make is pool_dense else pair(5, 9)
        spikes = sim.SpikeSourceArray([[float(t)] for t in range(np.prod(shape))])
        flat = make in (kernel, offset)
        sources = sim.Population(int(np.prod(shape)), spikes) if flat else grid(shape, spikes)
        cells, connector, synapse, receptor = make(shape)
        sim.Projection(sources, cells, connector, synapse, receptor_type=receptor)
        cells.record(["gsyn_exc", "gsyn_inh"])
        targets.append(cells)
    sim.run(150.0)
    for cells in targets:
        yield np.array(
            [cells.spinnaker_get_data(x, as_matrix=True) for x in ("gsyn_exc", "gsyn_inh")]
        )


if __name__ == "__main__":
    np.savez(sys.argv[1], *currents(int(sys.argv[2])))
    sim.end()
