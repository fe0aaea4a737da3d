"""The packets that are on their way on an imperfect machine."""

from typing import Self

import numpy as np

from neurochip.engines.cpu.imperfect import records
from neurochip.engines.cpu.imperfect.kernel import machine_step
from neurochip.engines.cpu.imperfect.records import COLOURS, TALLIES, MachineArrays
from neurochip.engines.cpu.imperfect.tables import PacketTables
from neurochip.engines.cpu.kernels.records import LINK, SPIKE
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.pending_input import PendingInput
from neurochip.engines.cpu.synapse_table import SynapseTable
from neurochip.support.arrays import Array, require_within


class PendingPackets(PendingInput):
    """Its `wiring` has no synapses, since each row is read when a core handles its packet."""

    def __init__(
        self, layout: Layout, wiring: SynapseTable, tables: PacketTables, setup: Array
    ) -> None:
        super().__init__(layout, wiring, np.int32)
        self.tables, self.setup, cores = tables, setup.copy(), tables.cores
        slots = int(cores["slots"][cores["stages"] == 0].max(initial=1))
        longest = int((cores["slots"] * cores["stages"]).max(initial=0))
        recent = 1 << (longest + COLOURS).bit_length()
        self.setup["ring_mask"] = slots - 1
        self.state = {
            "digest": np.zeros(1, np.uint64),
            "ring": np.zeros(slots * self.inputs.size, np.int32),
            "held": np.zeros(recent * tables.members.size, np.uint8),
            "holds": np.zeros(recent * cores.size, np.uint8),
            "clocks": np.zeros(cores.size, records.CLOCK),
            "outbox": np.zeros(cores["outbox_size"].sum(), records.PACKET),
            "queue": np.zeros(cores["queue_size"].sum(), records.PACKET),
        }

    def emptied(self) -> "PendingPackets":
        return PendingPackets(self.layout, self.wiring, self.tables, self.setup)

    def copy(self) -> Self:
        twin = super().copy()
        twin.setup = self.setup.copy()
        return twin

    def changing(self) -> list[Array]:
        # The clocks say how much of the other two is in use.
        return [x for name, x in self.state.items() if name not in ("outbox", "queue")]

    def validate(self) -> None:
        tables, clocks, cores = self.tables, self.state["clocks"], self.tables.cores
        require_within("input", self.state["ring"], 0, self.most)
        for name in clocks.dtype.names or ():
            require_within("clock", clocks[name], 0, 2**60)
        for name, head, tail in (("outbox", "sent_head", "sent_tail"), ("queue", "head", "tail")):
            packets, used = self.state[name], clocks[tail] - clocks[head]
            require_within("room for packets", cores[f"{name}_size"] - used, 0, np.inf)
            require_within("number of packets", used, 0, np.inf)
            require_within("key", packets["key"], 0, tables.keys.size - 1)
            require_within("number of spikes", packets["count"], 0, 2**31 - 1)
        for core, clock in zip(cores, clocks, strict=True):
            places = np.arange(clock["head"], clock["tail"]) % max(core["queue_size"], 1)
            packets = self.state["queue"][core["queue"] + places]
            stream = tables.keys["stream"][packets["key"]]
            require_within("receiver", packets["receiver"] - tables.streams[stream], 0, np.inf)
            require_within("receiver", tables.streams[stream + 1] - packets["receiver"], 1, np.inf)
            require_within("queue", np.array([packets["count"].sum() - clock["waiting"]]), 0, 0)
            require_within("number of spikes", packets["count"], 1, np.inf)

    def machine(self, tallies: Array, plastic: Array, log: int = 0) -> MachineArrays:
        """`log` is how many handled packets there is room to log."""
        tables, timed = self.tables, bool(self.setup["period"][0])
        # A core may catch up on all of its steps, and its queue, at once.
        heard = int(np.count_nonzero(tables.rows["plastic"])) + self.layout.neurons
        heard = (heard * (COLOURS if timed else 1) + self.state["queue"].size) * bool(plastic.size)
        return MachineArrays(
            setup=self.setup,
            **{x: getattr(tables, x) for x in MachineArrays._fields if hasattr(tables, x)},
            **self.state,
            tallies=tallies,
            inputs=self.inputs,
            plastic=plastic,
            heard=np.empty(heard, records.HEARD),
            order=np.empty(heard, np.int64),
            listing=np.empty(tables.keys.size + 2 * heard + 1, SPIKE),
            senders=np.zeros(tables.cores.size, np.int64),
            log=np.zeros(log, records.HANDLED),
            used=np.zeros(2, np.int64),
        )

    def drained(self, step: int) -> Array:
        """The machine goes on with no new spikes. What it does meanwhile is not counted."""
        twin, found = self.copy(), [super().drained(step)]
        tallies = np.zeros((self.tables.cores["population"].max(initial=0) + 1, len(TALLIES)), int)
        machine = twin.machine(tallies, np.zeros(0, records.PLASTIC))
        job, addresses = job_of(machine, machine.listing)
        clocks, twin.inputs[:] = machine.clocks, 0
        while (
            machine.ring.any()
            or machine.holds.any()
            or (clocks["head"] < clocks["tail"]).any()
            or (clocks["sent_head"] < clocks["sent_tail"]).any()
        ):
            machine_step().ctypes(job.ctypes.data, step, 0)
            step += 1
            found.append(twin.take_arrivals(step))
        del addresses
        return np.concatenate(found)


def job_of(machine: MachineArrays, fired: Array) -> tuple[Array, Array]:
    """A `LINK` for the step loop, and the addresses that it points to, which have to be kept."""
    addresses, job = np.zeros(1, records.ADDRESSES), np.zeros(1, LINK)
    for name, array in machine._asdict().items():
        addresses[name], addresses[f"{name}_size"] = array.ctypes.data, array.size
    job["function"], job["constant"] = machine_step().address, addresses.ctypes.data
    job["fired"] = fired.ctypes.data
    return job, addresses
