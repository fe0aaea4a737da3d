"""Every key that SpiNNaker's cores send, with its sender and the cores that it reaches."""

from collections.abc import Sequence

import numpy as np

from neurochip.chips.spinnaker.fabric.tables import RoutingTables
from neurochip.chips.spinnaker.fabric.walk import RoutedReach
from neurochip.mapper.graph import Graph
from neurochip.mapper.mapping import Mapping, neuron_cores
from neurochip.support.arrays import Array, Values


class Keys:
    """Neurons are numbered through all nodes. Neuron k sends the key k, and its delay core sends
    k + s * `neurons` from stage s.
    """

    def __init__(self, mapping: Mapping, graph: Graph) -> None:
        assert isinstance(mapping.tables, RoutingTables)
        cores, reach = mapping.cores, RoutedReach(mapping, mapping.tables, graph)
        self.first = np.cumsum([0, *(node.size for node in graph.nodes)])
        self.neurons = int(self.first[-1])
        self.core = self.of_neurons(neuron_cores(mapping, graph))
        stages = 1 + max(core.stages for core in cores)
        sender = np.tile(self.core, (stages, 1))
        for k, core in enumerate(cores):
            if core.role != "synapse":
                own = self.first[core.node] + core.neurons
                rows = slice(1, core.stages + 1) if core.role == "delay" else slice(0, 1)
                sender[rows, own] = k
        # Keys with one stream go the same way. The last stream arrives nowhere.
        arrivals = reach.receivers(0)[1]
        stream = np.full((stages, self.neurons), len(arrivals) - 1)
        for k in range(len(graph.nodes)):
            streams = reach.receivers(k)[0]
            stream[: len(streams), self.first[k] : self.first[k + 1]] = streams
        self.sender, self.stream = sender.ravel(), stream.ravel()
        self.arrivals = arrivals.astype(np.float32)
        self.is_heard = arrivals.max(axis=1) > 0
        heard = np.zeros((len(cores), len(cores)), bool)
        pairs = np.unique(self.sender * len(arrivals) + self.stream)
        for sending, own in zip(*np.divmod(pairs, len(arrivals)), strict=True):
            heard[sending] |= arrivals[own] > 0
        self.senders_heard = heard.sum(axis=0)
        # By sender and neuron core: the core that deals with its packets.
        self.taker = np.tile(np.arange(len(cores), dtype=np.int32), (len(cores), 1))
        for k, core in enumerate(cores):
            if core.role == "synapse":
                self.taker[heard[:, k], core.source] = k

    def of_neurons(self, values: Sequence[Values]) -> Array:
        """One array of whole numbers, from those of each node."""
        each = map(np.broadcast_to, values, np.diff(self.first))
        return np.concatenate(list(each)).astype(np.int64)
