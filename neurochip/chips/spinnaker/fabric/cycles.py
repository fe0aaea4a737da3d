"""The cycles that sPyNNaker's binaries take for each operation, from the table in cycles.toml."""

import tomllib
from enum import IntEnum, auto
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from neurochip.support.arrays import Array

CLOCK_HZ = 200e6
# Of the released cells' code. It prices the code of cells from equations.
_CYCLES_AN_INSTRUCTION = 1.3
_PLAIN_CELL = "spinnaker_curr_exp"


class CoreOp(IntEnum):
    """What a core spends its time on."""

    step = 0
    first_step = auto()
    cell = auto()
    # What a refractory cell saves.
    resting_cell = auto()
    # One that an injected current acts on.
    fed_cell = auto()
    # A place in a step's slice of the ring buffer, or a delay core's counter, that is read.
    place = auto()
    filled_place = auto()
    stage = auto()
    # A neuron core fetches the slice of each of its synapse cores, and adds them up.
    transfer = auto()
    added_place = auto()
    slow_source = auto()
    fast_source = auto()
    faster_source = auto()
    # A variable that is recorded in a step, and each of its values.
    sample = auto()
    sampled_value = auto()
    # An attempt to rewire anywhere in the population, and one at a cell of this core.
    attempt = auto()
    own_attempt = auto()

    # A step with any spike, a cell that has any in a step, and each of those spikes.
    active_step = auto()
    firing = auto()
    spike = auto()
    slow_spike = auto()
    fast_spike = auto()
    sent = auto()
    # A core of listed spikes fetches a volley when it has sent the last, and in the end stops.
    fetched_spike = auto()
    stop = auto()
    recorded_stop = auto()
    recorded_step = auto()
    recorded_spike = auto()
    # A step's record has a layer of bits for as many spikes as any one cell fires.
    recorded_layer = auto()
    recorded_word = auto()
    # An event that joins a neuron's history, and one that pushes the oldest out.
    listed = auto()
    displaced = auto()

    # From here on it is input, which comes before the core's own work.
    packet = auto()
    # Each spike in a packet, each step of the search for its sender, and its passing the filter.
    queued = auto()
    search = auto()
    hit = auto()
    row = auto()
    reused_row = auto()
    synapse = auto()
    plastic_row = auto()
    plastic_synapse = auto()
    # An event that a plastic synapse takes in, and its pairing with the last one before its spike.
    pairing = auto()
    depression = auto()
    dose_row = auto()
    dose = auto()
    displacing_dose = auto()


class Binary(NamedTuple):
    """The code on a core. A neuron core that is `split` leaves its input to synapse cores."""

    role: str
    cell: str = ""
    rule: str = ""
    split: bool = False
    # For a step of one neuron whose code is generated.
    instructions: int = 0
    rewires: bool = False

    @property
    def tables(self) -> list[tuple[str, str]]:
        """The tables whose prices add up to its own."""
        if self.role not in ("neuron", "synapse"):
            return [("core", self.role)]
        own = [("core", "neuron"), ("cell", self.cell)] if self.role == "neuron" else []
        if self.split:
            return [*own, ("core", "split")]
        where = "combined" if self.role == "neuron" else "synapse"
        own += [("core", where)] + [("core", "rewiring")] * self.rewires
        return own + [(f"{where}_rule", self.rule)] * bool(self.rule)


@cache
def prices_of(binary: Binary) -> Array:
    """Cycles by operation. A cell or rule that was not counted is priced as the dearest."""
    if binary.instructions or not binary.cell:
        binary = binary._replace(cell=_PLAIN_CELL)
    prices = np.zeros(len(CoreOp))
    for kind, name in binary.tables:
        known = _tables()[kind]
        dearest = max(known.values(), key=lambda table: sum(table.values()))
        for operation, cycles in known.get(name, dearest).items():
            prices[CoreOp[operation]] += cycles
    if binary.instructions and binary.role == "neuron":
        # The estimate of the code has the transfer of its input, and its currents.
        prices[CoreOp.cell : CoreOp.transfer] = 0
        prices[CoreOp.cell] = binary.instructions * _CYCLES_AN_INSTRUCTION
    return prices


@cache
def _tables() -> dict[str, dict[str, dict[str, float]]]:
    return tomllib.loads(files(__package__).joinpath("cycles.toml").read_text(encoding="utf-8"))
