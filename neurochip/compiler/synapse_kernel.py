"""How a target states what a changing synapse does in a step."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from neurochip.compiler.neuron_kernel import Int, NeuronKernel, RangeCheck, scalar
from neurochip.dynamics.machine import Routine
from neurochip.dynamics.ranges import Format
from neurochip.support.arrays import Array, Values
from neurochip.support.findings import Finding

# Integer input stops here, far beyond any chip, which leaves room for untested additions.
SUMMED_MOST = 2**30


class Link(NamedTuple):
    """A projection in one step, as far as one thread owns it: neurons `first` to `last` of the
    postsynaptic population, and the synapses onto them.

    Indices count within the two populations. The thread has its own copy of `pres` and `shared`,
    and sees every presynaptic spike, so a rule that draws from `shared` must draw the same
    whichever neurons it owns.
    """

    step: Int
    constant: Any  # one record
    table: Array
    shared: Array  # uint64 words, such as a random generator's
    key: Int  # differs by seed, projection and segment
    # This step's spikes, as records with `neuron` and `count`. Postsynaptic ones are the thread's.
    pre_spikes: Array
    post_spikes: Array
    first: Int
    last: Int
    pres: Array
    posts: Array
    # Presynaptic neuron i has `synapses[rows[i]:rows[i + 1]]`. If the rule is `by_column`,
    # postsynaptic neuron j has those at `column[columns[j]:columns[j + 1]]`.
    synapses: Array
    rows: Array
    columns: Array
    column: Array
    # For each postsynaptic neuron, the summed weights that its modulators get in the next step.
    # Both are empty if nothing projects onto them.
    reward: Array
    punishment: Array
    # For `send`.
    inputs: Array
    ring: Array
    filled: Array


class TaskCode(NamedTuple):
    """A `Task` of equations. It names the cells' fields "pre.NAME" and "post.NAME"."""

    when: str | int
    every: int
    routine: Routine


@dataclass(frozen=True, eq=False)
class SynapseKernel:
    """`update(link)` runs once a step, after the neurons, and calls `send` for what it delivers.

    The other fields give the types of the records. Every synapse also has `post` and `delay`
    (steps), and must declare `weight`. If it declares `pre` or `id` (its position in the stream),
    they are filled in. A type may be an array: `(np.int32, 16)`.
    """

    name: str
    update: Callable[[Link], None] | None
    synapse: Mapping[str, Any]
    constants: Mapping[str, Any] = field(default_factory=dict)
    pre: Mapping[str, Any] = field(default_factory=dict)
    post: Mapping[str, Any] = field(default_factory=dict)
    table: Any = np.float64
    by_column: bool = False
    # For a kernel that indexes or loops by its numbers; and the same for a checkpoint's records of
    # synapses, senders and receivers.
    check: RangeCheck | None = None
    check_state: Callable[[Array, Array, Array], None] | None = None
    # In place of `update`, for synapses that are defined by equations.
    code: tuple[TaskCode, ...] | None = None
    # Whether its fields are the user's own variables, which a session can read.
    readable: bool = False
    # Whether all such projections onto a population act on the same `posts`, in the order of their
    # senders, and with each row in the order of target, delay and weight.
    joint: bool = False


Kernel = NeuronKernel | SynapseKernel


@dataclass(frozen=True, eq=False)
class Plastic:
    """A rule with its values. Fields that are not given start at zero.

    The field `weight` starts at the pathway's weight divided by `weight_step`, its worth in units
    of the cell's input.
    """

    rule: SynapseKernel
    constants: Mapping[str, Values] = field(default_factory=dict)
    # One value, or one for each synapse in the order of the stream.
    synapses: Mapping[str, Values] = field(default_factory=dict)
    pres: Mapping[str, Values] = field(default_factory=dict)
    posts: Mapping[str, Values] = field(default_factory=dict)
    table: Values = ()
    shared: Values = ()
    weight_step: float = 1.0
    # The vendor's terms, for the exporters.
    registers: Mapping[str, Any] = field(default_factory=dict)
    # True if the chip runs the rule only on a core apart from the neurons.
    apart: bool = False
    # If each run of so many postsynaptic neurons must be one core, which shares a generator.
    core_size: int = 0
    findings: tuple[Finding, ...] = ()
    # For equations: what one unit of each field is worth in the model's unit, and its format.
    units: Mapping[str, float] = field(default_factory=dict)
    formats: Mapping[str, Format] = field(default_factory=dict)

    @property
    def readable(self) -> Collection[str]:
        """The variables of equations, or a rule's fields as "synapse.NAME" and so on."""
        if not self.rule.readable:
            return self.units
        return [
            f"{side}.{x}" for side in ("synapse", "pre", "post") for x in getattr(self.rule, side)
        ]


@scalar
def send(link: Link, synapse: Any, amount: Any) -> None:
    """Deliver `amount` units of input through a synapse, after its delay."""
    send_in(link, synapse, synapse.delay, amount)


@scalar
def send_in(link: Link, synapse: Any, steps: Int, amount: Any) -> None:
    if steps == 1:
        add_input(link.inputs, uint64(synapse.post), amount)
    else:
        slot = (link.step + steps) & (link.filled.size - 1)
        add_input(link.ring, uint64(slot * link.inputs.size + synapse.post), amount)
        link.filled[slot] = 1


@scalar
def add_input(inputs: Array, at: Int, amount: Any) -> None:
    total = inputs[at] + amount
    inputs[at] = min(total, SUMMED_MOST) if inputs.itemsize == 4 else total


@scalar
def mixed(bits: Int) -> Int:
    """SplitMix64's output function."""
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@scalar
def random_bits(link: Link, member: Int, draw: Int) -> Int:
    """32 random bits for the `draw`-th need of a synapse or neuron in this step.

    They depend on nothing else, so every rung and every split sees the same.
    """
    stream = mixed(uint64(link.key) + uint64(0x9E3779B97F4A7C15) * uint64(member))
    return np.int64(mixed(stream + (uint64(link.step) << uint64(32)) + uint64(draw)) >> uint64(32))
