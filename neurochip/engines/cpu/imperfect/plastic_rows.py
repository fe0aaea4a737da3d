"""Plastic synapses whose cores need not all get the same spikes."""

import numpy as np

from neurochip.compiler.circuit import Circuit, Pathway
from neurochip.engines.cpu.bands import Carriage
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.plastic_synapses import PlasticSynapses
from neurochip.support.arrays import Array


class PlasticRows(PlasticSynapses):
    """As on the chip, each core keeps its own trace of a sender, with its row of synapses.

    So the rule's senders are the rows: that of neuron i on the k-th core is `i * cores + k`.
    `parts` has the k of each postsynaptic neuron.
    """

    def __init__(
        self, pathway: Pathway, circuit: Circuit, layout: Layout, carriage: Carriage, parts: Array
    ) -> None:
        super().__init__(pathway, circuit, layout, np.int32, carriage)
        self.parts = parts[self.post_span]
        self.cores, senders = int(self.parts.max()) + 1, self.pres.shape[1]
        sizes = np.diff(self._rows, append=self.synapses.size)
        shard, sender = np.divmod(np.repeat(np.arange(sizes.size), sizes), senders + 1)
        each = senders * self.cores + 1
        row = np.minimum(sender * self.cores + self.parts[self.synapses["post"]], each - 1)
        order = np.argsort(row := row + shard * each, kind="stable")
        self.synapses, self.ids = self.synapses[order], self.ids[order]
        self._rows = row[order].searchsorted(np.arange(layout.shards * each)).astype(np.uint32)
        self._column = np.argsort(order).astype(np.uint32)[self._column]
        self.pres = np.repeat(self.pres, self.cores, axis=1)

    def carry_over(self, old: PlasticSynapses, exactly: bool) -> None:
        """If the neurons were split anew, a core goes on from the traces of its first neuron."""
        assert isinstance(old, PlasticRows)
        firsts, old = np.unique(self.parts, return_index=True)[1], old.copy()
        assert isinstance(old, PlasticRows)
        traces = old.pres.reshape(len(old.pres), -1, old.cores)[..., old.parts[firsts]]
        old.pres = traces.reshape(len(old.pres), -1)
        super().carry_over(old, exactly)

    def entry(self, jobs: Array, layout: Layout, cores: Array) -> tuple[int, ...]:
        """Its record of `PLASTIC`."""
        pathway, pre = self.pathway, self.pre_span
        population = list(layout.first).index(pathway.projection.post)
        apart = (cores["served"][cores["population"] == population] >= 0).any()
        ends = pre.start, pre.stop - pre.start, population, self.cores, pathway.receptor
        return jobs.ctypes.data, jobs[1:].ctypes.data, *ends, pathway.modulates, apart

    def jobs(self, layout: Layout, inputs: Array, scratch: Array) -> tuple[Array, list[Array]]:
        """The job for packets that are in time and that for a late one, or none on this rank.

        What a late row sends goes to arrays of its own, which are returned to be kept.
        """
        job = self.job(layout.own.start, layout, inputs, scratch)
        job["pre_first"] = layout.neurons
        late = job.copy()
        own = {"inputs": self.ring[0], "ring": self.ring, "filled": self.filled[0]}
        kept = [np.zeros_like(array) for array in own.values()]
        for name, array in zip(own, kept, strict=True):
            late[name] = array.ctypes.data
        late["modulated"] = 0
        return np.concatenate([job, late], dtype=job.dtype), kept
