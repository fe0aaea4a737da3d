"""A simulation that follows each packet to each core."""

from dataclasses import replace
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit
from neurochip.engines.cpu.bands import Carriage
from neurochip.engines.cpu.cells import CellState
from neurochip.engines.cpu.counters import RunCounters
from neurochip.engines.cpu.imperfect import records
from neurochip.engines.cpu.imperfect.pending import PendingPackets, job_of
from neurochip.engines.cpu.imperfect.plastic_rows import PlasticRows
from neurochip.engines.cpu.imperfect.tables import packet_tables
from neurochip.engines.cpu.kernels.records import SPIKE
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.pending_input import PendingInput
from neurochip.engines.cpu.simulation import Links, Simulation, plastic_pathways
from neurochip.engines.cpu.step_loop import StepLoop
from neurochip.engines.cpu.synapse_table import wire
from neurochip.model.imperfections import Imperfections
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal
from neurochip.support.memory import require_memory

_NANOSECONDS_IN_A_MS = 1e6


class PacketLoop(StepLoop):
    """Its one link is the machine, which calls the rules of plastic synapses itself."""

    # How many packets `machine.log` has room for. With it the firmware can be given the same ones.
    logged_packets = 0

    def _link_jobs(self, counters: RunCounters) -> tuple[Array, list[list[Array]]]:
        pending, layout = self._pending, self._pending.layout
        assert isinstance(pending, PendingPackets)
        links = [link for link in self._links.values() if isinstance(link, PlasticRows)]
        plastic = np.zeros(len(links), records.PLASTIC)
        machine = pending.machine(counters.faults, plastic, self.logged_packets)
        scratch = np.empty((3, machine.listing.size), SPIKE)
        self._kept: list[Any] = [scratch]
        for at, link in enumerate(links):
            jobs, kept = link.jobs(layout, pending.inputs, scratch)
            self._kept += [jobs, kept]
            if jobs.size:
                plastic[at] = link.entry(jobs, layout, pending.tables.cores)
        self.machine = machine._replace(plastic=plastic[plastic["job"] != 0], listing=scratch[0])
        fired = np.empty((layout.shards, 1, layout.neurons), SPIKE)
        job, addresses = job_of(self.machine, fired[layout.own.start])
        self._kept.append(addresses)
        return fired, [[job] * (shard in layout.own) for shard in range(layout.shards)]


class ImperfectSimulation(Simulation):
    """It has one thread in each process, and every MPI rank follows all packets."""

    loop_kind = PacketLoop

    def __init__(self, circuit: Circuit, carriage: Carriage, imperfections: Imperfections) -> None:
        self.imperfections = imperfections
        super().__init__(circuit, integer=True, carriage=carriage, threads=1)

    def _wired(self, circuit: Circuit, running: Layout | None) -> PendingInput:
        for part in (x.projection for x in circuit.pathways.values() if x.rewiring):
            cause, remedy = "Its synapses rewire.", "Use the ideal machine."
            raise Refusal(f"an imperfect machine cannot run {part}", cause, remedy, part.origin)
        count = sum(pathway.stats.count for pathway in circuit.pathways.values())
        needed = count * (2 * records.SYNAPSE.itemsize + 4)
        what, remedy = f"Its {count:,} synapses", "Use fewer synapses, or the ideal machine."
        require_memory(needed, "the network on an imperfect machine", what, remedy)
        assert self.carriage
        layout, machine = replace(Layout.of(circuit, 1, running), window=1), self.imperfections
        tables = packet_tables(circuit, layout, self.carriage, bool(machine.slowdown))
        wiring = wire(replace(circuit, pathways={}), layout, self._weight, None, False)
        setup, dt = np.zeros(1, records.SETUP), circuit.epoch.network.dt
        setup["neurons"], setup["threshold"] = layout.neurons, round(machine.drop * 2**53)
        if machine.slowdown:
            setup["period"] = max(round(dt * machine.slowdown * _NANOSECONDS_IN_A_MS), 1)
        return PendingPackets(layout, replace(wiring, degrees=tables.degrees), tables, setup)

    def _linked(self, circuit: Circuit, pending: PendingInput) -> Links:
        assert isinstance(pending, PendingPackets) and self.carriage
        return {
            label: PlasticRows(x, circuit, pending.layout, self.carriage, pending.tables.parts)
            for label, x in plastic_pathways(circuit).items()
        }

    def _load(
        self, circuit: Circuit, cells: dict[str, CellState], links: Links, pending: PendingInput
    ) -> None:
        assert isinstance(pending, PendingPackets)
        seeds = [circuit.epoch.network.seed, circuit.epoch.segment, self.imperfections.seed]
        pending.setup["key"] = np.random.SeedSequence(seeds).generate_state(1, np.uint64)[0] >> 1
        self.counters.count_faults_of(len(circuit.groups))
        super()._load(circuit, cells, links, pending)
