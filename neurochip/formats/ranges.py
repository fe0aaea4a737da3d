"""The checks that stored parts pass before a kernel sees them. Each raises ValueError."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, Group, Pathway, distinct
from neurochip.compiler.host_poisson import RateConstants
from neurochip.compiler.injection import Drive, Injection, Stairs
from neurochip.compiler.stand_ins import as_written, inlet_of
from neurochip.formats.generated_kernels import check_cell_code, check_synapse_code, reached_parts
from neurochip.model.cells import SpikeArray
from neurochip.support.arrays import Array, Values, require_within

_FINITE = -1e300, 1e300
_WHOLE_IN_A_WAVEFORM = {
    "first": (0, 2**51),
    "last": (0, 2**51),
    "every": (1, 2**31),
    "key": (0, 2**64 - 1),
}


def check_circuits(circuits: Sequence[Circuit], longest_delay: int) -> None:
    last, dt = circuits[-1].groups, circuits[0].epoch.network.dt
    for part in distinct(part for circuit in circuits for part in circuit.parts()):
        if isinstance(part, Group):
            _check_group(part, dt)
        elif isinstance(part, Pathway):
            _check_pathway(part, last[part.projection.post], longest_delay)
            _check_rewiring(part)
        else:
            _check_injection(part, last[part.population])
    # Code from equations reaches other parts, which may change while it stays.
    for coded, parts in dict.fromkeys(
        (x, reached_parts(x, circuit))
        for circuit in circuits
        for x in circuit.pathways.values()
        if _has_code(x)
    ):
        check_synapse_code(coded, *parts)
    for circuit in circuits:
        for event in circuit.epoch.assignments:
            if pathway := circuit.pathways.get(event.population):
                _require(pathway.plastic and event.variable in pathway.plastic.units, "assignment")
                _numbers("assignment", event.values, (), (1,), (pathway.stats.count,))
                _require(pathway.has_equations and not np.isinf(event.values).any(), "assignment")
                continue
            group = circuit.groups[event.population]
            as_written(group.population).state_values(event.variable, np.nan_to_num(event.values))
            _require(event.variable in group.readouts, "assignment")


def _has_code(pathway: Pathway) -> bool:
    return pathway.has_equations or bool(pathway.plastic and pathway.plastic.rule.code is not None)


def _require(holds: object, name: str) -> None:
    if not holds:
        raise ValueError(f"a stored {name} is of the wrong type or shape")


def _numbers(name: str, values: Values, *shapes: tuple[int, ...], kinds: str = "biuf") -> Array:
    """Without `shapes`, it is a list of any length."""
    _require(not isinstance(values, tuple), name)
    array = np.asarray(values)
    _require(array.dtype.kind in kinds and array.shape in (shapes or [(array.size,)]), name)
    return array


def _whole(name: str, values: Values, least: int, most: int, *shapes: tuple[int, ...]) -> None:
    require_within(name, _numbers(name, values, *shapes, kinds="i"), least, most)


def _as_loaded(
    given: Mapping[str, Values], types: Mapping[str, Any], *shape: int
) -> dict[str, Array]:
    """Fields as an engine fills them in: cast, and zero where none is given."""
    loaded = {name: np.zeros(shape, dtype) for name, dtype in types.items()}
    for name in loaded.keys() & given.keys():
        _numbers(name, np.asarray(given[name]), (), (1,), loaded[name].shape)
        loaded[name][...] = given[name]
    return loaded


def _check_group(group: Group, dt: float) -> None:
    rule, cell, size = group.rule, group.population.cell, group.population.size
    listed = isinstance(cell, SpikeArray)
    _require((rule is None) == listed == (group.events is not None), "kind of population")
    _whole("size of a generator", group.generator_size, 0, 2**31 * bool(rule and rule.check), ())
    if not rule:
        assert group.events
        steps, neurons = group.events
        _whole("time of a spike", steps, 0, 2**62)
        _whole("source of a spike", neurons, 0, size - 1, steps.shape)
        _require(steps.dtype == np.int64, "spike")
        _require((np.diff(steps) >= 0).all() and not (group.drive or group.tuning), "spike array")
        return
    _require(len(rule.inputs) == len(group.weight_units) == len(cell.receptors), "kernel")
    _require(group.shared.dtype == np.uint32 and group.shared.ndim == 1, "table")
    if rule.code:
        check_cell_code(group)
    if rule.inputs:
        undriven = rule.code and group.drive is None
        _require((undriven or isinstance(group.drive, Drive)) and not group.tuning, "drive")
        for values in () if undriven else vars(group.drive).values():
            if values is not None:
                require_within("drive", _numbers("drive", values, (size,)), *_FINITE)
    else:
        tuning = group.tuning
        _require(isinstance(tuning, RateConstants) and tuning.dt == dt and not group.drive, "rate")
    readouts = [*group.readouts.values(), *filter(None, group.setters.values())]
    for readout in readouts:
        _require(readout.terms.keys() <= {*rule.state, *rule.observed}, "readout")
    for name in dict(group.population.record).keys() - {"spikes"}:
        _require(group.readouts[name].terms.keys() <= {*rule.observed}, "readout")
    shapes = (), (1,), (size,)
    for unit in (*group.weight_units, group.modulator_unit, *(x.unit for x in readouts)):
        require_within("unit", np.abs(_numbers("unit", unit, *shapes)), 1e-300, 1e300)
    for values in (*group.realised.values(), *(x.offset for x in readouts)):
        _numbers("parameter", values, *shapes)
    numbers = {
        "constants": _as_loaded(group.constants, rule.constants, size),
        "initial": _as_loaded(group.initial, rule.state, size),
    }
    if rule.check:
        rule.check(vars(group) | numbers | {"cell": cell}, size)


def _check_pathway(pathway: Pathway, post: Group, longest_delay: int) -> None:
    stats, size = pathway.stats, post.population.size
    receptor = inlet_of(post.population, pathway.projection).position
    _whole("receptor", pathway.receptor, receptor, receptor, ())
    _whole("shift of a sum", pathway.sum_shift, 0, 30, ())
    _whole("delay", stats.shortest_delay, 1, stats.longest_delay, ())
    _whole("delay", stats.longest_delay, 1, longest_delay, ())
    _whole("fan-in", stats.fan_in, 0, stats.count, (size,))
    _whole("number of synapses", stats.count, *[stats.fan_in.sum()] * 2, ())
    for values in (stats.summed, stats.largest, stats.summed_most):
        require_within("sum of weights", _numbers("sum of weights", values, (size,)), 0, np.inf)
    if not (plastic := pathway.plastic) or _has_code(pathway):
        return
    rule = plastic.rule
    # The engine alone fills in where a synapse lies, and what its neurons remember.
    _require(not (plastic.synapses.keys() & {"pre", "id"} or plastic.pres or plastic.posts), "rule")
    own = {name: {**rule.synapse, "delay": np.uint16}[name] for name in plastic.synapses}
    require_within("delay", plastic.synapses.get("delay", 1), 1, stats.longest_delay)
    require_within("step of a weight", plastic.weight_step, 1e-300, 1e300)
    numbers = {
        "constants": _as_loaded(plastic.constants, rule.constants),
        "synapses": _as_loaded(plastic.synapses, own, stats.count),
        "table": (table := np.array(plastic.table, rule.table)),
        "shared": (shared := np.array(plastic.shared, np.uint64)),
    }
    _require(table.ndim == shared.ndim == 1, "table")
    if rule.check:
        rule.check(numbers, stats.count)


def _check_rewiring(pathway: Pathway) -> None:
    plan, rule = pathway.rewiring, pathway.projection.rewiring
    _require((plan is None) == (rule is None) and not (plan and _has_code(pathway)), "rewiring")
    if plan and rule:
        _require(not rule.fault(1), "rewiring")
        _require(pathway.projection.pre in plan.senders_runs, "rewiring")
        plan.check(pathway.stats.count)


def _check_injection(injection: Injection, group: Group) -> None:
    waveform = injection.waveform
    _whole("neuron of a current", injection.neurons, 0, group.population.size - 1)
    _require(group.drive and injection.held(np.zeros(1)) == 0, "current")
    if isinstance(waveform, Stairs):
        steps, widths = waveform.steps, (1, injection.neurons.size)
        _whole("step of a current", steps, 0, 2**62)
        if steps.dtype != np.int64 or (np.diff(steps) <= 0).any():
            raise ValueError("the stored steps of a current do not rise")
        levels = _numbers("current", waveform.levels, *((steps.size + 1, x) for x in widths))
        require_within("current", levels, *_FINITE)
        return
    for name, value in vars(waveform).items():
        _require(isinstance(value, int) or name not in _WHOLE_IN_A_WAVEFORM, name)
        require_within(f"{name} of a current", value, *_WHOLE_IN_A_WAVEFORM.get(name, _FINITE))
