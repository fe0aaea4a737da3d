"""The parts that SpiNNaker's cells are made of, and the kernels that they add up to.

As in the firmware, a cell is a membrane and its synapses. What only decides, such as a reset, is
written once here. What rounds has one form in `arithmetic` and one in `float_kernels`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from numpy import float64, int32, uint32

from neurochip.chips.spinnaker import arithmetic, chances, float_kernels
from neurochip.chips.spinnaker.poisson import check_generators
from neurochip.chips.spinnaker.registers import Registers
from neurochip.compiler.neuron_kernel import (
    CURRENT_OVERFLOW,
    VOLTAGE_OVERFLOW,
    Int,
    Lanes,
    NeuronKernel,
    flag,
    scalar,
    typed,
)
from neurochip.compiler.pickling import made_once
from neurochip.support.arrays import Array

Step = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Part:
    """A membrane or a set of synapses, with the names of its fields."""

    integer: Step
    floating: Step
    loads: tuple[Callable[[Registers], None], ...]
    state: str = ""
    # The constants of the integer step, and those of the float one.
    signed: str = ""
    unsigned: str = ""
    floats: str = ""
    observed: str = ""
    inputs: str = ""
    # Who has a random generator: each "neuron", or the whole "core".
    generator: str = ""


@scalar
def _past_threshold(cell: Lanes, constant: Lanes, i: int, v: Any, shared: Array) -> bool:
    return v >= constant.v_thresh[i]


def _resetting(moved: Step, fires: Step = _past_threshold) -> Step:
    """A membrane that is held after a spike. Its threshold is tested even then."""

    @scalar
    def membrane(
        cell: Lanes, constant: Lanes, port: Lanes, i: int, synaptic: Any, shared: Array
    ) -> Int:
        v, hold, current = cell.v[i], cell.hold[i], synaptic + cell.drive[i]
        v_reset, dead = constant.v_reset[i], constant.dead[i]
        port.v[i] = v
        new, wraps = moved(constant, i, v, current)
        free = hold <= 0
        v, overflow = new if free else v, flag(free & wraps, VOLTAGE_OVERFLOW)
        fired = fires(cell, constant, i, v, shared)
        cell.v[i] = v_reset if fired else v
        cell.hold[i] = dead if fired else int32(hold - int32(not free))
        return int32(flag(fired, 1) | overflow)

    return membrane


def _adapting(inner: Step, calcium_left: Step, number: type) -> Step:
    whole = number is int32

    @scalar
    def membrane(
        cell: Lanes, constant: Lanes, port: Lanes, i: int, synaptic: Any, shared: Array
    ) -> Int:
        calcium, jump = calcium_left(cell, constant, i), constant.i_alpha[i]
        code = inner(cell, constant, port, i, number(synaptic - calcium), shared)
        added = jump if code & 1 else number(0)
        cell.calcium[i] = raised = number(calcium + added)
        wraps = whole & ((raised < calcium) != (added < 0))
        return int32(code | flag(wraps, CURRENT_OVERFLOW))

    return membrane


def _sampling(chance: Step, number: type, *, sums: bool) -> Step:
    """A membrane that fires in every step for which it is held. One that `sums` keeps its v."""

    @scalar
    def membrane(
        cell: Lanes, constant: Lanes, port: Lanes, i: int, synaptic: Any, shared: Array
    ) -> Int:
        hold, added = cell.hold[i], number(synaptic + constant.bias[i])
        free, old = hold == 0, cell.v[i] if sums else number(0)
        port.v[i] = v = number(old + added) if free else old
        bits, seen = chance(constant, i, v)
        port.prob[i] = seen if free else number(0)
        starts = free & (chances.own_draw(cell, i, free) < bits)
        v_reset = constant.v_reset[i]
        cell.v[i] = v_reset if sums & (starts | free & (v < v_reset)) else v
        cell.hold[i] = constant.dead[i] if starts else int32(hold - int32(not free))
        wraps = free & ((v < old) if added >= 0 else (v > old))
        return int32(flag(starts | (not free), 1) | flag(wraps, VOLTAGE_OVERFLOW))

    return membrane


def _leaky(
    fires: Step, fires_float: Step, *loads: Callable[[Registers], None], **more: str
) -> Part:
    """`more` is added to the names of its fields."""
    # `resistance` is the fraction only. Currents within the span keep v's goal from wrapping.
    names = {
        "signed": "resistance_whole resistance least_current leak v_rest v_reset v_thresh dead",
        "unsigned": "current_span",
        "floats": "resistance leak v_rest v_reset v_thresh dead",
    }
    names |= {key: f"{names.get(key, '')} {added}".strip() for key, added in more.items()}
    steps = _resetting(arithmetic.leaked, fires), _resetting(float_kernels.leaked, fires_float)
    return Part(steps[0], steps[1], (Registers.leaky, *loads), "hold", observed="v", **names)


def _sampler(chance: Step, chance_float: Step, load: Any, own: str, *, sums: bool = False) -> Part:
    steps = _sampling(chance, int32, sums=sums), _sampling(chance_float, float64, sums=sums)
    names = f"bias v_reset dead {own}"
    return Part(*steps, (load,), "hold", names, floats=names, observed="v prob", generator="neuron")


LEAKY = _leaky(_past_threshold, _past_threshold)
ADAPTING = replace(
    LEAKY,
    integer=_adapting(LEAKY.integer, arithmetic.calcium_left, int32),
    floating=_adapting(LEAKY.floating, float_kernels.calcium_left, float64),
    loads=(*LEAKY.loads, Registers.calcium),
    state="hold calcium",
    signed=f"{LEAKY.signed} decay_calcium i_alpha",
    floats=f"{LEAKY.floats} decay_calcium i_alpha",
)
SOFT_THRESHOLD = _leaky(
    chances.past_hazard,
    chances.past_hazard_float,
    Registers.soft_threshold,
    signed="per_mv hazard generator draws",
    floats="per_mv hazard generator draws",
    generator="core",
)
FIXED_CHANCE = _leaky(
    chances.past_fixed_chance,
    chances.past_fixed_chance,
    Registers.fixed_chance,
    unsigned="chance",
    floats="chance",
    generator="neuron",
)
TRUNCATING = Part(
    _resetting(arithmetic.truncated),
    _resetting(float_kernels.truncated),
    (Registers.truncating,),
    "hold",
    "resistance_whole resistance least_current v_reset v_thresh dead",
    "current_span",
    "resistance v_reset v_thresh dead",
    "v",
)
QUADRATIC = Part(
    arithmetic.quadratic,
    float_kernels.quadratic,
    (Registers.quadratic,),
    "u h",
    "a b c d step",
    floats="a b c d step",
    observed="v u",
)
_EXPONENTIAL = chances.exponential_chance, chances.exponential_chance_float
EXP_SAMPLER = _sampler(*_EXPONENTIAL, Registers.exp_sampler, "factor")
SUMMING_SAMPLER = _sampler(*_EXPONENTIAL, Registers.summing_sampler, "factor", sums=True)
SIGMOID_SAMPLER = _sampler(
    chances.sigmoid_chance, chances.sigmoid_chance_float, Registers.sigmoid_sampler, "alpha"
)

_TWO, _THREE = "exc inh", "exc1 exc2 inh"


def _each(names: str, receptors: str = _TWO) -> str:
    return " ".join(
        f"{name}_{receptor}" for receptor in receptors.split() for name in names.split()
    )


def _synapses(name: str, *loads: Callable[[Registers], None], **names: str) -> Part:
    names = {"observed": _TWO, "inputs": "excitatory inhibitory"} | names
    return Part(getattr(arithmetic, name), getattr(float_kernels, name), loads, **names)


def _filters(name: str, receptors: str, *loads: Any, own: str = "") -> Part:
    """Exponential synapses, with constants of their `own`."""
    part = _synapses(
        name,
        Registers.exponential,
        *loads,
        state=receptors,
        signed=own,
        unsigned=_each("high low drop decay", receptors),
        floats=f"{_each('gain decay', receptors)} {own}",
    )
    three = {"observed": f"exc {_THREE}", "inputs": "excitatory excitatory2 inhibitory"}
    return part if receptors == _TWO else replace(part, **three)  # type: ignore[arg-type]


CURRENTS = _filters("currents", _TWO)
PULSES = replace(CURRENTS, loads=(Registers.pulses,))
DUAL_CURRENTS = _filters("dual_currents", _THREE)
_GATED = _filters("gated_currents", _THREE, Registers.gating, own="scaling_factor")
GATED_CURRENTS = replace(
    _GATED, state=f"{_THREE} multiplicator exc2_old", floats=f"{_GATED.floats} died_away"
)
CONDUCTANCES = _filters("conductances", _TWO, Registers.conducting, own="e_rev_E e_rev_I")
DUAL_CONDUCTANCES = _filters(
    "dual_conductances", _THREE, Registers.conducting, own="e_rev_E e_rev_I"
)
CHARGES = _synapses(
    "charges", Registers.delta, signed="per_step", unsigned=_each("shift"), floats="gain"
)
SUMS = _synapses("sums", unsigned=_each("shift"))
ONE_STEP_CURRENTS = replace(
    CHARGES,
    integer=arithmetic.started_sums,
    loads=(Registers.one_step_currents,),
    state=_each("first"),
    signed="",
)
ALPHA_CURRENTS = _synapses(
    "alpha_currents",
    Registers.alpha,
    state=_each("ramp fade slope"),
    signed=_each("rise"),
    unsigned=_each("shift decay"),
    floats=_each("rise decay"),
)
# These are whole numbers in a float kernel too.
_COUNTS = "hold", "dead", "generator", "draws"


@made_once
def kernel_of(name: str, membrane: Part, synapses: Part, in_floats: bool) -> NeuronKernel:
    moves, receives = (x.floating if in_floats else x.integer for x in (membrane, synapses))

    @scalar
    def update(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
        current, flags = receives(cell, constant, port, i)
        return int32(flags | moves(cell, constant, port, i, current, shared))

    def both(field: str) -> str:
        return f"{getattr(membrane, field)} {getattr(synapses, field)}"

    # Checkpoints hold the state in this order.
    names = sorted(f"v drive {both('state')}".split(), key=lambda x: x == "calcium")
    state = typed(int32, " ".join(names))
    constants = typed(int32, both("signed")) | typed(uint32, both("unsigned"))
    if in_floats:
        state, constants = _in_floats(names), _in_floats(both("floats").split())
    own = chances.OWN_GENERATORS if membrane.generator == "neuron" else None
    return NeuronKernel(
        f"spinnaker_{name}{'_float' * in_floats}",
        update,
        state | typed(uint32, " ".join(own.fields if own else ())),
        constants,
        inputs=tuple(synapses.inputs.split()),
        observed=tuple(both("observed").split()),
        check=check_generators if membrane.generator == "core" else None,
        timeless=not in_floats and membrane.generator != "core",
        own_generators=own,
    )


def _in_floats(names: list[str]) -> dict[str, Any]:
    counts = " ".join(name for name in names if name in _COUNTS)
    return typed(float, " ".join(x for x in names if x not in _COUNTS)) | typed(int32, counts)
