"""SpiNNaker's cell library: each kind as a group, in float64 and in the chip's integers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurochip.chips.spinnaker import cell_parts as parts
from neurochip.chips.spinnaker.arithmetic import CONDUCTANCE_BITS
from neurochip.chips.spinnaker.chances import CORE_SEED, UNSIGNED_ONE
from neurochip.chips.spinnaker.discrete import discrete_registers, with_discrete_state
from neurochip.chips.spinnaker.fixed_point import LARGEST, ONE, fix
from neurochip.chips.spinnaker.registers import (
    SYNAPSES,
    Registers,
    conducts,
    synapses_of,
    takes_charges,
)
from neurochip.chips.spinnaker.units import Units
from neurochip.compiler.circuit import Group, StateReadout
from neurochip.compiler.discrete_cells import stepped_discrete
from neurochip.compiler.injection import Drive
from neurochip.compiler.input_bounds import InputBounds
from neurochip.compiler.losses import Ledger, refractory_steps
from neurochip.compiler.neuron_kernel import NeuronKernel
from neurochip.compiler.quantizer import VENDOR, compensates
from neurochip.model.cells import (
    LIF,
    AdaptiveCurrExp,
    Cell,
    CondExp,
    CurrAlpha,
    CurrDelta,
    CurrExp,
    DiscreteLIF,
    Izhikevich,
    IzhikevichExp,
)
from neurochip.model.defined_cells import spynnaker_cells as extra
from neurochip.model.defined_cells import stochastic
from neurochip.model.lava_cells import takes_current
from neurochip.model.parts import Population
from neurochip.support.arrays import Array, Values


@dataclass(frozen=True)
class Design:
    """How a kind of cell runs on the chip."""

    name: str
    # The released binary, without ".aplx".
    binary: str
    membrane: parts.Part
    synapses: parts.Part
    # The DTCM that a neuron takes beyond that of an IF_curr_exp, as the binary's heap shows.
    extra_bytes: int = 0
    # The chip's current for 1 nA.
    per_nA: int = 1
    # Whether the binary has a form without synapses, which synapse cores need.
    splits: bool = True

    @property
    def rule(self) -> NeuronKernel:
        return parts.kernel_of(self.name, self.membrane, self.synapses, False)

    @property
    def twin(self) -> NeuronKernel:
        return parts.kernel_of(self.name, self.membrane, self.synapses, True)


class FixedPointDrive(Drive):
    """`offset` is in s16.15 already."""

    def level(self, neurons: Array, injected: Array) -> Array:
        assert self.gain is not None
        added = fix(injected * self.gain[neurons])
        return np.clip(self.offset[neurons] + added, -(2**31), 2**31 - 1)


def _unsplit(
    name: str, binary: str, membrane: parts.Part, synapses: parts.Part, more: int
) -> Design:
    return Design(name, binary, membrane, synapses, more, splits=False)


DESIGNS: dict[type, Design] = {
    CurrExp: Design("curr_exp", "IF_curr_exp", parts.LEAKY, parts.CURRENTS),
    CondExp: Design("cond_exp", "IF_cond_exp", parts.LEAKY, parts.CONDUCTANCES, 9),
    CurrDelta: Design("curr_delta", "IF_curr_delta", parts.LEAKY, parts.CHARGES),
    CurrAlpha: Design("curr_alpha", "IF_curr_alpha", parts.LEAKY, parts.ALPHA_CURRENTS, 17),
    AdaptiveCurrExp: Design(
        "adaptive", "IF_curr_exp_ca2_adaptive", parts.ADAPTING, parts.CURRENTS, 13
    ),
    IzhikevichExp: Design("izhikevich", "IZK_curr_exp", parts.QUADRATIC, parts.CURRENTS, 5),
    Izhikevich: Design("izhikevich", "IZK_curr_exp", parts.QUADRATIC, parts.PULSES, 5, per_nA=1000),
    extra.DualCurrExp: Design(
        "curr_dual_exp", "IF_curr_exp_dual", parts.LEAKY, parts.DUAL_CURRENTS, 13
    ),
    extra.MotionDetector: Design("semd", "IF_curr_exp_sEMD", parts.LEAKY, parts.GATED_CURRENTS, 25),
    extra.IzhikevichCond: Design(
        "izhikevich_cond", "IZK_cond_exp", parts.QUADRATIC, parts.CONDUCTANCES, 13
    ),
    extra.IzhikevichDualCond: Design(
        "izhikevich_cond_dual", "IZK_cond_exp_dual", parts.QUADRATIC, parts.DUAL_CONDUCTANCES, 25
    ),
    extra.AdaptiveCurrDelta: Design(
        "delta_adaptive", "IF_curr_delta_ca2_adaptive", parts.ADAPTING, parts.CHARGES, 1
    ),
    extra.TruncatingIF: _unsplit(
        "trunc_delta", "IF_trunc_delta", parts.TRUNCATING, parts.ONE_STEP_CURRENTS, -23
    ),
    stochastic.StochasticCondExp: Design(
        "cond_exp_stoc", "IF_cond_exp_stoc", parts.SOFT_THRESHOLD, parts.CONDUCTANCES, 21
    ),
    stochastic.StochasticCurrDelta: _unsplit(
        "delta_fixed_prob", "IF_curr_delta_fixed_prob", parts.FIXED_CHANCE, parts.CHARGES, 9
    ),
    stochastic.StochasticExp: _unsplit("stoc_exp", "stoc_exp", parts.EXP_SAMPLER, parts.SUMS, -13),
    stochastic.StochasticExpIF: _unsplit(
        "stoc_exp_stable", "stoc_exp_stable", parts.SUMMING_SAMPLER, parts.SUMS, -5
    ),
    stochastic.StochasticSigmoid: _unsplit(
        "stoc_sigma", "stoc_sigma", parts.SIGMOID_SAMPLER, parts.SUMS, -13
    ),
}


def design_of(cell: Cell) -> Design | None:
    """A `DiscreteLIF` runs as a `CurrExp`."""
    return DESIGNS.get(CurrExp if type(cell) is DiscreteLIF else type(cell))


_TERMS = {
    **{name: {name: 1} for name in ("v", "u", "prob", "multiplicator", "exc2_old")},
    **{f"{kind}_{x}": {x: 1} for kind in ("isyn", "gsyn") for x in ("exc", "exc1", "exc2")},
    "isyn_inh": {"inh": -1},
    "isyn": {"exc": 1, "inh": -1},
    "gsyn_inh": {"inh": 1},
    "input_exc": {"exc": 1},
    "input_inh": {"inh": -1},
    "i_ca2": {"calcium": 1},
    "repeats": {"hold": 1},
}
# The integer for 1, where a variable is not in s16.15.
_ONES = {"prob": UNSIGNED_ONE, "repeats": 1}


def _factor(variable: str, units: Units) -> float:
    """The core's value for 1 of the variable's own unit."""
    return units.factor("mV" if variable == "v" else "uS" if _is_conductance(variable) else "nA")


def _is_conductance(variable: str) -> bool:
    return variable.startswith("gsyn")


def _readouts(
    population: Population, one: Callable[[str], float], lasts: float = 1.0
) -> dict[str, StateReadout]:
    """A delta cell's core records charges, each of which `lasts` so many ms."""
    names = {**population.cell.variables, **population.cell.resting_state()}
    charges = ("isyn_exc", "isyn_inh") if takes_charges(population.cell) else ()
    return {
        name: StateReadout(_TERMS[name], 1 / one(name) / (lasts if name in charges else 1))
        for name in names
    }


def _setters(population: Population, conductance_unit: float) -> dict[str, StateReadout | None]:
    if conducts(population.cell):
        names = filter(_is_conductance, population.cell.resting_state())
        return {name: StateReadout(_TERMS[name], conductance_unit) for name in names}
    # An alpha current is a product, which has no one place to be set.
    return dict.fromkeys(("isyn_exc", "isyn_inh") if isinstance(population.cell, CurrAlpha) else ())


def _initial(
    population: Population, values: dict[str, Array], one: float, step: Values
) -> dict[str, Values]:
    fields = {
        field: sign * value
        for name, value in values.items()
        for field, sign in _TERMS[name].items()
    }
    if isinstance(population.cell, CurrAlpha):
        for receptor in SYNAPSES:
            ramp = fields.pop(receptor)
            fields |= {f"ramp_{receptor}": ramp, f"fade_{receptor}": (ramp != 0) * one}
    if "hold" in fields:
        fields["hold"] = np.maximum(np.rint(fields["hold"]), 0).astype(np.int64)
    return {"exc": 0, "inh": 0, "h": step} | fields if "u" in fields else fields


def _membrane_floats(cell: Cell, dt: float, ledger: Ledger) -> dict[str, Values]:
    given = cell.parameters
    constants: dict[str, Values] = {"v_reset": 0.0, **given, "step": dt}
    if "cm" in given:
        constants["resistance"] = resistance = given["tau_m"] / given["cm"]
        constants["leak"] = np.exp(-dt / given["tau_m"])
        constants["dead"] = refractory_steps(given["tau_refrac"], dt, ledger)
        # The current that moves v by 1 mV in a step.
        moved = -np.expm1(-dt / given["tau_m"]) if "v_rest" in given else 1
        constants["gain"] = 1 / (resistance * moved)
    match cell:
        case AdaptiveCurrExp() | extra.AdaptiveCurrDelta():
            constants["decay_calcium"] = np.exp(-dt / cell.tau_ca2)
        case stochastic.StochasticCondExp():
            constants |= {"per_mv": 1 / cell.du_th, "hazard": -dt / 10 / cell.tau_th}
        case stochastic.StochasticCurrDelta():
            constants["chance"] = cell.p_thresh * 2.0**32
        case stochastic.StochasticExp():
            constants |= {"factor": 1 / cell.tau, "tau_refrac": cell.tau}
        case stochastic.StochasticExpIF():
            constants["factor"] = cell.tau
        case stochastic.StochasticSigmoid():
            constants["bias"] = -cell.bias
    if "bias" in given:
        constants["dead"] = np.maximum(refractory_steps(constants["tau_refrac"], dt) - 1, 0)
    return constants


def _synapse_floats(cell: Cell, dt: float) -> dict[str, Values]:
    given, constants = cell.parameters, dict[str, Values]()
    for receptor, name in synapses_of(cell).items():
        if name in given:
            constants[f"decay_{receptor}"] = np.exp(-dt / given[name])
            # The current is constant within a step, and this gain keeps a spike's charge.
            constants[f"gain_{receptor}"] = -np.expm1(-dt / given[name]) * given[name] / dt
            constants[f"rise_{receptor}"] = np.e * dt / given[name]
        else:
            constants |= {f"decay_{receptor}": 0.0, f"gain_{receptor}": 1 / dt}
    if isinstance(cell, extra.MotionDetector):
        # About here the integer current reaches zero, since it loses half a bit in each step.
        constants["died_away"] = (cell.tau_syn_E2 / dt + 1.5) / 2 / ONE
    return constants


def stepped_group(population: Population, dt: float) -> Group:
    if isinstance(population.cell, DiscreteLIF):
        return stepped_discrete(population, dt)
    cell, design = population.cell, DESIGNS[type(population.cell)]
    ledger = Ledger(population, "discretize")
    constants = _membrane_floats(cell, dt, ledger) | _synapse_floats(cell, dt)
    offset = np.broadcast_to(cell.parameters.get("i_offset", 0.0), population.size)
    return Group(
        population,
        design.twin,
        constants={k: np.asarray(constants[k]) for k in design.twin.constants if k in constants},
        initial=_initial(population, population.initial_state(), 1.0, dt),
        readouts=_readouts(population, lambda _: 1.0),
        setters=_setters(population, 1.0),
        weight_units=(1.0,) * len(cell.receptors),
        charges=(1.0,) * len(cell.receptors),
        drive=Drive(offset, scale=np.broadcast_to(design.per_nA, population.size)),
        findings=tuple(ledger),
    )


def with_core_generators(group: Group, most: int, *, vendor: bool = False) -> Group:
    """If a core's cells share a generator, the number on a core is fixed now, at up to `most`.

    sPyNNaker fills its cores. Half as many leave room for long delays and for currents.
    """
    population, design = group.population, design_of(group.population.cell)
    if not design or design.membrane.generator != "core":
        return group
    per_core = min(population.hints.neurons_per_core or (most if vendor else -(-most // 2)), most)
    cores = np.arange(population.size) // per_core
    return replace(
        group,
        constants={**group.constants, "generator": 4 * cores, "draws": np.asarray(1)},
        shared=np.tile(CORE_SEED, cores[-1] + 1),
        generator_size=per_core,
    )


def registers_of(
    population: Population, bounds: InputBounds, scales: Mapping[str, int]
) -> Registers:
    if isinstance(population.cell, DiscreteLIF):
        return discrete_registers(population, bounds.dt)

    def loaded(keeps_charge: bool) -> Registers:
        settings = population, bounds.dt, bool(scales.get(VENDOR)), Units.of(scales)
        registers = Registers(*settings, nearest=compensates(scales), keeps_charge=keeps_charge)
        design = DESIGNS[type(population.cell)]
        for load in (*design.membrane.loads, *design.synapses.loads):
            load(registers)
        return registers

    registers = loaded(compensates(scales))
    worths = [[*registers.worth.values()][receptor] for receptor in bounds.learning]
    # A core has one w_max, so weights that learn must all have one worth.
    if worths and np.ptp(np.hstack(worths)):
        return loaded(keeps_charge=False)
    return registers


def _drift(cell: Cell, bounds: InputBounds, registers: Registers) -> Values:
    """In mV: v is rounded up in each step, and a current down, by half a bit on average."""
    if not isinstance(cell, LIF):
        return 0.0
    lost, units = registers.ledger.lost, registers.units
    drift = 0.5 / np.maximum(lost["tau_m"], 1 / ONE) / units.factor("mV")
    for sign, name, busy in zip((-1, 1), SYNAPSES.values(), bounds.busy, strict=True):
        if name in lost and not isinstance(cell, CondExp | CurrAlpha):
            # Its gain is floored too, in the steps that bring input.
            steps = (np.minimum(10 * busy / lost[name], 1) + busy) / 2 / lost[name]
            drift = drift + sign * steps * cell.tau_m / cell.cm / units.factor("nA")
    return drift / ONE


def quantized_group(
    population: Population, bounds: InputBounds, registers: Registers, shifts: Sequence[int]
) -> Group:
    design = design_of(population.cell)
    assert design

    def one(variable: str) -> float:
        return _ONES.get(variable, ONE) * _factor(variable, registers.units)

    def unit(variable: str) -> float:
        held = 2.0**CONDUCTANCE_BITS if _is_conductance(variable) else 1.0
        return ONE / (held * one(variable))

    def held(name: str, values: Values, unit: float) -> Array:
        most = LARGEST * unit
        return fix(registers.within(name, values, -most, most) / unit)

    i_offset = population.cell.parameters.get("i_offset", 0.0)
    per_nA = design.per_nA * registers.units.factor("nA")
    offset = held("i_offset", i_offset, 1 / per_nA)
    loaded = registers.loaded | ({"i_offset": offset} if takes_current(population.cell) else {})
    discrete = isinstance(population.cell, DiscreteLIF)
    for name, values in () if discrete else bounds.states:
        held(f"A value of {name}", np.nan_to_num(values), unit(name))
    for injected in (bounds.least_injected, bounds.most_injected):
        held("The injected current", i_offset + injected, 1 / per_nA)
    state = {
        name: fix(np.clip(values / unit(name), -LARGEST, LARGEST))
        for name, values in population.initial_state().items()
    }
    by_receptor = dict(zip(synapses_of(population.cell), shifts, strict=True))
    constants = dict(registers.constants)
    for receptor, shift in by_receptor.items():
        constants |= {f"shift_{receptor}": shift, f"drop_{receptor}": 16 - shift}
    offset = np.broadcast_to(offset, population.size)
    group = Group(
        population,
        design.rule,
        constants={name: np.asarray(values) for name, values in constants.items()},
        initial=_initial(population, state, ONE, registers.step) | registers.initial,
        readouts=_readouts(population, one, bounds.dt),
        setters=_setters(population, unit("gsyn_exc") / ONE),
        weight_units=tuple(
            registers.worth[receptor] * 2.0**shift / ONE for receptor, shift in by_receptor.items()
        ),
        charges=(1.0,) * len(shifts),
        drive=FixedPointDrive(offset, np.broadcast_to(per_nA, population.size)),
        registers=loaded,
        lost=registers.ledger.lost,
        drift=_drift(population.cell, bounds, registers),
        findings=tuple(registers.ledger),
    )
    return with_discrete_state(group, bounds, registers) if discrete else group
