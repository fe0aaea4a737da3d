"""A network as the mapper sees it: indices and synapses, and nothing of the dynamics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from neurochip.model.connectivity import Connectivity
from neurochip.support.arrays import Array, Values
from neurochip.support.findings import Finding, Severity

Role = Literal["neuron", "poisson", "spike_array"]
# In Hz, for neurons whose rate was not measured.
ASSUMED_RATE = 10.0


class GeneratedCode(NamedTuple):
    """An estimate for cells from equations: bytes on each core, and one neuron's step."""

    code_bytes: int
    data_bytes: int
    instructions: int


class Helpers(NamedTuple):
    """For each neuron: the further cells that it is built from, and the synapses among them all.

    Those synapses have events in each step, and for each spike of the neuron.
    """

    cells: int = 0
    synapses: int = 0
    step_events: float = 0.0
    spike_events: float = 0.0
    purpose: str = ""


class Rewires(NamedTuple):
    """The length that rows are padded to, and the attempts in a step for the whole population.

    A core also holds so many of a step's spikes, and a table of so many chances.
    """

    slots: int
    attempts: float
    remembered: int
    chances: int


_ALONE = Helpers()


@dataclass(frozen=True, eq=False)
class Node:
    """A population."""

    label: str
    size: int
    role: Role
    receptors: int = 0
    # The user's upper limit of neurons on a core.
    most_per_core: int | None = None
    # Random draws depend on consecutive runs of this many neurons, which so are one core each.
    generator_size: int = 0
    compartments: int = 1
    # Loihi: an id for each compartment's decays and refractory period, shaped
    # (size, compartments), and an id for each neuron's threshold.
    profiles: Array | None = None
    thresholds: Array | None = None
    origin: str = ""
    # The most current sources that act on one neuron, which take memory on SpiNNaker.
    currents: int = 0
    # In Hz, for all neurons or for each.
    rates: Values = ASSUMED_RATE
    measured: bool = False
    # SpiNNaker: the user's choice of synapse cores for each neuron core.
    synapse_cores: int | None = None
    # Failing that, the population's own wish, which gives way where the choice would be refused.
    wished_synapse_cores: int | None = None
    # Whether a step's input can fill a slot: it cannot, it did not in a measured run, or it may.
    saturation: Literal["never", "unseen", "possible"] = "possible"
    # SpiNNaker: the memory that a neuron takes beyond that of an IF_curr_exp.
    extra_bytes: int = 0
    code: GeneratedCode | None = None
    helpers: Helpers = _ALONE
    # The name of its cells' kernel, by which a fabric prices them.
    cell: str = ""
    # What else its time depends on: that kernel's constants, the neurons that record each variable
    # and the steps between samples, and the neurons that each injected current acts on.
    constants: Mapping[str, Values] = field(default_factory=dict)
    recorded: Mapping[str, Array] = field(default_factory=dict)
    sample_every: int = 1
    fed: Sequence[Array] = ()

    @property
    def instructions(self) -> int:
        """For a neuron's step, if its code is generated."""
        return self.code.instructions if self.code else 0

    def __str__(self) -> str:
        return f"population {self.label!r}"

    def finding(
        self, code: str, message: str, count: int, remedy: str = "", severity: Severity = "note"
    ) -> Finding:
        return Finding(code, "map", str(self), message, count, 0.0, remedy, severity, self.origin)


@dataclass(frozen=True, eq=False)
class Edge:
    """A projection between two positions in `Graph.nodes`. Its delays are steps, from 1.

    A projection that the timeline changes appears once for each version, under one label.
    """

    label: str
    pre: int
    post: int
    synapses: Connectivity
    count: int
    longest_delay: int
    fan_in: Array
    weight_bits: int = 16
    origin: str = ""
    # Its synapses change, or it carries the third factor to those that do.
    plastic: bool = False
    modulates: bool = False
    # The entries of a learning rule's look-up tables.
    table_entries: int = 0
    # Its rule runs only on a synapse core.
    apart: bool = False
    # A convolution's output channels, and the weights that the neurons of one channel share.
    kernel: tuple[int, int] | None = None
    # The name of its synapses' kernel, if they change.
    rule: str = ""
    # A position among the inputs of its neurons.
    receptor: int = 0
    # If its synapses form and vanish. They are then those of a network whose slots are full.
    rewiring: Rewires | None = None
    # What it learns depends on the order in which its senders' spikes arrive.
    joint: bool = False

    def __str__(self) -> str:
        return f"projection {self.label!r}"

    @property
    def slots(self) -> int:
        """The delay that its receivers must be able to give on SpiNNaker.

        A plastic synapse whose delay equals the slots of its core delivers nothing.
        """
        return self.longest_delay + self.plastic


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: Sequence[Node]
    edges: Sequence[Edge]
    dt: float
    # The slow-down that the model asks for.
    slowdown: float | None = None
