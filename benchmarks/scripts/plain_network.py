"""The same network without a framework: plain_network.py TARGET CELLS SYNAPSES_EACH MS SEED"""

import sys

import neurochip as nc

size, each, duration, seed = map(int, sys.argv[2:])
network = nc.load("cuba", size=size, synapses_per_neuron=each, seed=seed)
recording = nc.run(network, duration, target=sys.argv[1])
print([len(recording.spikes(population.label)) for population in network.populations])
