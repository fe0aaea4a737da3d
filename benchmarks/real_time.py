"""CUBA at 0.1 ms on spinnaker: the default mapping beside others, judged by the run's spikes."""

import time
from dataclasses import replace

import numpy as np

import neurochip as nc
from neurochip.mapper import core_loads

SEEDS = 5


def judge(name, network, run, **options):
    start = time.process_time()
    program = nc.compile(network, "spinnaker", **options)
    compiled, busiest, overruns, lost = time.process_time(), 0.0, 0, 0
    for loads in core_loads(program.mapping, program.graph, run):
        busiest = max(busiest, loads.load.max())
        overruns, lost = overruns + loads.overrun.sum(), lost + loads.lost.sum()
    cores = program.mapping.cores
    widest = max(core.neurons.size for core in cores)
    helpers = np.mean([core.role == "synapse" for core in cores])
    print(
        f"| {name} | {widest} | {helpers / (1 - helpers):.2g} | {len(cores)} | {busiest:.2f} "
        f"| {overruns:,} | {lost:,} | {compiled - start:.2f} "
        f"| {time.process_time() - compiled:.2f} |",
        flush=True,
    )


def main():
    print(
        "| Mapping | Neurons on a core | Synapse cores for each | Cores | Busiest step "
        "| Steps of cores that overrun | Lost | Seconds to compile | To follow the run |"
    )
    for seed in range(SEEDS):
        network = nc.load("cuba", seed=seed)
        run = nc.run(nc.compile(network, "spinnaker"))
        judge(f"Default, seed {seed}", network, run)
        if seed:
            continue
        judge("With the run as its activity", network, run, activity=run)
        for helpers in (0, 1, 2, 3):
            for neurons in (256, 128, 100, 80, 64, 32, 16):
                options = {"neurons_per_core": neurons, "synapse_cores": helpers}
                # Its activity shows that no input saturates, as several synapse cores need.
                judge("Given", replace(network, slowdown=100), run, activity=run, **options)


if __name__ == "__main__":
    main()
