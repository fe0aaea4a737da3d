"""Cells that Lava's stock LIF lacks, built from stock processes, as one kernel for each neuron.

A hold takes three LIFs. Each spike of the soma sends it a `kick`, which makes it fire again in the
next step, and so keeps v at 0. A counter ends that burst after `dead` further spikes. An axon
passes on only the burst's first spike, one step later.

A second time constant, an alpha current or adaptation makes a cell `graded`. Each current is then a
stage of two GradedVec cells, which feed it back to themselves through two 8-bit weights, and the
soma keeps none. Input reaches a stage one step before it is due, so that nothing is late.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product

from numpy import int32

from neurochip.chips.loihi.arithmetic import (
    INPUT_GAIN,
    STATE_MOST,
    current_on_loihi2,
    decay,
)
from neurochip.compiler.circuit import Group
from neurochip.compiler.neuron_kernel import (
    CURRENT_OVERFLOW,
    INPUT_OVERFLOW,
    REGISTERS,
    VOLTAGE_OVERFLOW,
    Int,
    Lanes,
    NeuronKernel,
    flag,
    scalar,
    typed,
)
from neurochip.support.arrays import Array

# A kick is a multiple of this, so that a step's decay leaves a whole weight of it to take back.
KICK_UNIT = 4096
FRACTION_MOST = 6
# The steps that the stages run before the network starts, since they are ahead of the soma.
LEAD = 2
# For each shape, its stages, each with the constant that has its decay.
STAGES: Mapping[str, Mapping[str, str]] = {
    "soma": {},
    "plain": {"u": "keep", "u_inh": "keep_inh"},
    "alpha": {"rise": "keep", "u": "keep", "rise_inh": "keep_inh", "u_inh": "keep_inh"},
    "adaptive": {"u": "keep", "u_inh": "keep_inh", "u_ca": "keep_ca"},
}


@dataclass(frozen=True)
class Construction:
    """`shape` is "soma" if that keeps the one current itself."""

    held: bool
    shape: str

    @property
    def stages(self) -> Mapping[str, str]:
        return STAGES[self.shape]

    @property
    def input_steps(self) -> int:
        """The stages that input passes on its way to the soma."""
        return {"soma": 0, "alpha": 2}.get(self.shape, 1)

    @property
    def helpers(self) -> int:
        """The stock cells beside the soma."""
        return 2 * self.held + 2 * len(self.stages)

    @property
    def hold_synapses(self) -> int:
        return self.held * (7 if self.stages else 11)

    @property
    def stage_synapses(self) -> int:
        """They carry a message in every step."""
        return 4 * len(self.stages) + bool(self.stages) + 2 * (self.shape == "adaptive")


STOCK = Construction(False, "soma")


@scalar
def _stage(level: Int, fine: Int, keep: Int, arriving: Int) -> tuple[Int, Int]:
    """`keep` has 16 bits. Its low byte acts a step later, through the cell `fine`."""
    kept = int32(int32(int32(int32(keep >> 8) * level) + fine) >> 8)
    return int32(kept + arriving), int32(int32(int32(keep & 255) * level) >> 8)


def _kernel(made: Construction) -> NeuronKernel:
    held, graded = made.held, bool(made.stages)
    alpha, adaptive = made.shape == "alpha", made.shape == "adaptive"

    @scalar
    def from_stages(cell: Lanes, constant: Lanes, i: int, up: Int, down: Int) -> tuple[Int, Int]:
        keep, keep_inh = constant.keep[i], constant.keep_inh[i]
        if alpha:
            up, cell.fine_rise[i] = _stage(cell.rise[i], cell.fine_rise[i], keep, up)
            down, cell.fine_rise_inh[i] = _stage(
                cell.rise_inh[i], cell.fine_rise_inh[i], keep_inh, down
            )
            cell.rise[i], cell.rise_inh[i] = up, down
        up, cell.fine_u[i] = _stage(cell.u[i], cell.fine_u[i], keep, up)
        down, cell.fine_u_inh[i] = _stage(cell.u_inh[i], cell.fine_u_inh[i], keep_inh, down)
        cell.u[i], cell.u_inh[i] = up, down
        total, direct, shift = int32(up - down), int32(0), int32(constant.fraction[i] & 7)
        if adaptive:
            # The cell's own spike reaches the soma a step before the stage does.
            sent = int32(cell.recent[i] >> 1) if held else cell.recent[i]
            jump = int32(constant.jump[i] * int32(int32(sent >> 1) & 1))
            level, cell.fine_u_ca[i] = _stage(
                cell.u_ca[i], cell.fine_u_ca[i], constant.keep_ca[i], jump
            )
            cell.u_ca[i], total = level, int32(total + int32(constant.way[i] * level))
            direct = int32(constant.first_jump[i] * int32(sent & 1))
            if held:
                # A cell without a hold needs it sooner than the axon brings it.
                direct = int32(direct + int32(constant.own_jump[i] * int32(cell.recent[i] & 1)))
        rounded = int32(int32(total + int32(int32(int32(1) << shift) >> 1)) >> shift)
        return int32(rounded + direct), flag(max(up, down) > STATE_MOST, CURRENT_OVERFLOW)

    @scalar
    def update(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
        up, down = int32(port.excitatory[i]), int32(port.inhibitory[i])
        port.v[i], port.u[i] = cell.v[i], cell.u[i]
        # 1 if the soma is to fire again. It is -1 if the counter ended a burst that had failed.
        forced = cell.forced[i] if held else int32(0)
        kick = int32(constant.kick[i] * forced) if held else int32(0)
        if graded:
            port.u_inh[i] = cell.u_inh[i]
            summed, events = from_stages(cell, constant, i, up, down)
            u, more = current_on_loihi2(int32(0), 4096, int32(summed + kick))
            events = int32(events | more)
        else:
            # The state leaves out the kick, which a second synapse takes back as it decays.
            earlier, rate = int32(constant.kick[i] * cell.was_forced[i]), constant.du[i]
            taken = int32(int32(earlier >> 12) * int32(4096 - rate))
            summed = int32(int32(up - down) + int32(kick - taken))
            u, events = current_on_loihi2(int32(cell.u[i] + earlier * INPUT_GAIN), rate, summed)
            cell.u[i], cell.was_forced[i] = int32(u - int32(kick * INPUT_GAIN)), forced
        unbounded = int32(decay(cell.v[i], constant.dv[i]) + int32(u + cell.drive[i]))
        v = max(min(unbounded, int32(STATE_MOST)), int32(-STATE_MOST))
        fired = v > constant.threshold[i]
        cell.v[i] = int32(0) if fired else v
        spike = flag(fired & (forced <= 0), 1)
        if held:
            count, dead = int32(cell.count[i] + forced), constant.dead[i]
            ends = count >= max(dead, int32(1))
            cell.count[i] = int32(0) if ends else count
            cell.forced[i] = int32(flag(fired, 1) - flag(ends, 1)) if dead > 0 else int32(0)
            events = int32(events | flag((forced > 0) & ~fired, INPUT_OVERFLOW))
        if adaptive:
            cell.recent[i] = int32(int32(int32(cell.recent[i] << 1) & 7) | spike)
        return int32(events | spike | flag(unbounded < v, VOLTAGE_OVERFLOW))

    state = ["v drive", *(f"{name} fine_{name}" for name in made.stages)]
    constants = ["dv threshold", *dict.fromkeys(made.stages.values())]
    for wanted, own, given in (
        (not graded, "u was_forced", "du"),
        (graded, "", "fraction"),
        (held, "forced count", "dead kick"),
        (adaptive, "recent", "jump first_jump way"),
        (adaptive and held, "", "own_jump"),
    ):
        state, constants = state + [own] * wanted, constants + [given] * wanted
    return NeuronKernel(
        f"loihi2_stock_{made.shape}{'_held' * held}",
        update,
        state=typed(int32, " ".join(state)),
        constants=typed(int32, " ".join(constants)),
        inputs=("excitatory", "inhibitory"),
        observed=("v", "u", "u_inh")[: 2 + graded],
        state_most=STATE_MOST,
        registers=("hold", *REGISTERS[1:]),
        timeless=True,
    )


CONSTRUCTED = {
    made: _kernel(made)
    for made in (Construction(*each) for each in product((False, True), STAGES))
    if made != STOCK
}


@cache
def _by_kernel() -> Mapping[NeuronKernel | None, Construction]:
    return {kernel: made for made, kernel in CONSTRUCTED.items()}


def construction_of(group: Group) -> Construction:
    return _by_kernel().get(group.rule, STOCK)
