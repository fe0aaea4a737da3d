"""Synapses that are defined by equations, as code that reaches the cells at both of their ends."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from neurochip.compiler import generated
from neurochip.compiler.circuit import Circuit, Group, Pathway, Ranges
from neurochip.compiler.losses import Ledger
from neurochip.compiler.synapse_kernel import SUMMED_MOST, Plastic, SynapseKernel, TaskCode
from neurochip.dynamics import expressions as tree
from neurochip.dynamics.cells import MEMBER
from neurochip.dynamics.fixed_point import FixedCode
from neurochip.dynamics.floats import FloatCode
from neurochip.dynamics.machine import KEY
from neurochip.dynamics.parsing import quantity
from neurochip.dynamics.ranges import MOST, Format, Range, Widths, format_for, format_of, spanning
from neurochip.dynamics.synapses import INPUT, SIDES, TERM, UPDATED, SynapseDefinition
from neurochip.dynamics.system import StateVariable, linked_field
from neurochip.model.connectivity import Synapses, Transformed
from neurochip.model.equations import equations_of
from neurochip.model.network import Network
from neurochip.model.parameters import value_fault
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.arrays import Array, Values
from neurochip.support.errors import unknown


def in_floats(pathway: Pathway, pre: Group, post: Group, dt: float, seed: list[int]) -> Pathway:
    made = _SynapseBuilder(pathway, pre, post, dt)
    generated.require_stable(
        made.model, made.definition.system, made.definition.method, made.parameters, dt
    )
    code = FloatCode(made.parameters, made.arrays)
    units = dict.fromkeys(made.definition.variables, 1.0)
    return replace(pathway, plastic=made.plastic(code, units, np.float64, generated.key_of(seed)))


def in_integers(
    pathway: Pathway,
    pre: Group,
    post: Group,
    linked: Mapping[str, Format],
    dt: float,
    ranges: Mapping[str, Range],
    widths: Widths,
) -> Pathway:
    """`pathway` is in floats, and the groups are in integers."""
    assert pathway.plastic
    made, ledger = _SynapseBuilder(pathway, pre, post, dt), Ledger(pathway)
    steps = generated.planned_steps(made.model, ranges, dt)
    formats = made.formats(linked, ranges, widths, steps)
    code = FixedCode(made.parameters, made.arrays, formats, steps, widths)
    own = {name: formats[name] for name in made.definition.variables}
    units = {name: 2.0**each.exponent for name, each in own.items()}
    plastic = made.plastic(code, units, np.int32, pathway.plastic.constants.get(KEY), own)
    generated.report_coefficients(ledger, code)
    return replace(
        pathway,
        synapses=Transformed(pathway.synapses, _without_weights),
        registers={"bits": widths.state_bits * max(len(own), 1)},
        plastic=plastic,
        findings=tuple(ledger),
    )


def check_links(pathway: Pathway, network: Network, pathways: Mapping[str, Pathway]) -> None:
    model, system = _model(pathway), network.definition_of(pathway.projection).system
    for name, link in model.linked.items():
        if (other := pathways.get(link.part)) and other.has_equations:
            size, theirs = other.stats.count, network.definition_of(other.projection).system
        elif not other and (cell := equations_of(network.population(link.part, model.origin).cell)):
            size, theirs = network.population(link.part).size, cell.definition.system
        else:
            raise model.invalid(f"{name} is linked to {link.part!r}.", "Link it to equations.")
        if link.variable not in theirs.variables:
            raise unknown(
                f"variable of {link.part!r}:", link.variable, theirs.variables, model.origin
            )
        if (unit := theirs.described(link.variable).unit) != system.described(name).unit:
            cause = f"{name} is linked to {link.variable}, which has the unit {unit or 1}."
            raise model.invalid(cause, "Declare both with one unit.")
        members = link.members if link.members.size != 1 else link.members[0]
        if fault := value_fault(
            name, members, pathway.stats.count, {"least": 0, "most": size - 1}, "synapse"
        ):
            raise model.invalid(f"The link {fault[0]}", fault[1])


def linked_formats(
    pathway: Pathway, circuit: Circuit, groups: Mapping[str, Group], ranges: Ranges, widths: Any
) -> dict[str, Format]:
    """Those of the variables that it has in other parts. `groups` are in integers."""
    formats = {}
    for name, link in _model(pathway).linked.items():
        if other := circuit.pathways.get(link.part):
            own = circuit.epoch.network.definition_of(other.projection).variables[link.variable]
            formats[linked_field(name)] = _format(
                other, link.variable, own, ranges.get(link.part, {}), widths
            )
        else:
            formats[linked_field(name)] = groups[link.part].formats[link.variable]
    return formats


def _format(
    floats: Pathway, name: str, own: StateVariable, ranges: Mapping[str, Range], widths: Widths
) -> Format:
    assert floats.plastic
    measured = generated.range_of(_model(floats), name, own, ranges)
    return format_for(
        own, spanning(measured, floats.plastic.synapses.get(name, 0)), widths.state_bits
    )


def _model(pathway: Pathway) -> SynapseEquations:
    assert isinstance(pathway.projection.dynamics, SynapseEquations)
    return pathway.projection.dynamics


def _without_weights(block: Synapses) -> Synapses:
    return block._replace(weight=np.broadcast_to(np.uint16(0), block.pre.shape))


class _SynapseBuilder:
    def __init__(self, pathway: Pathway, pre: Group, post: Group, dt: float) -> None:
        projection = pathway.projection
        self._pathway = pathway
        self.model, self._groups = _model(pathway), dict(zip(SIDES, (pre, post), strict=True))
        cells = pre.population.cell, post.population.cell
        self.definition: SynapseDefinition = self.model.between(*cells, projection.receptor)
        self._given = given = projection.synapses.gather()
        self._trees = self.definition.trees()
        self.parameters, self.arrays = self.model.in_si(self.definition.system)
        known: dict[str, Values] = {
            "dt": dt / 1000,
            "i": given.pre,
            "j": given.post,
            "N": given.pre.size,
        }
        receptor = cells[1].inputs[pathway.receptor]
        known["unit of input"] = receptor.sign * self._gathered(
            post.weight_unit(pathway.receptor), given.post
        )
        wanted = tree.names_in(self._trees, "parameter")
        for side, neurons in zip(SIDES, (given.pre, given.post), strict=True):
            known[f"N_{side}"] = self._groups[side].population.size
            values = self._of_cells(side)
            known |= {k: self._gathered(x, neurons) for k, x in values.items() if k in wanted}
        self.parameters |= {name: known[name] for name in wanted if name in known}

    def initial(self) -> dict[str, Values]:
        """In SI units."""
        model, variables = self.model, self.definition.variables
        given = (
            {model.weight: self._given.weight} if model.weight in variables else {}
        ) | model.initial
        first = {name: values * variables[name].scale for name, values in given.items()}
        return first | ({MEMBER: np.arange(self._given.pre.size)} if MEMBER in variables else {})

    def formats(
        self,
        linked: Mapping[str, Format],
        ranges: Mapping[str, Range],
        widths: Widths,
        steps: float,
    ) -> dict[str, Format]:
        formats = {INPUT: Format(0, SUMMED_MOST, (0, 2**16)), **linked}
        for side, group in self._groups.items():
            formats |= {f"{side}.{name}": own for name, own in group.formats.items()}
        for name in (name for name in tree.names_in(self._trees, "held") if ":" in name):
            side, _, own = name.partition(":")
            formats[name] = format_of(ranges.get(name, (0, 0)), 32, 100 * self._si(side, own))
            unit, offset = (self.parameters[f"{x} of {side}.{own}"] for x in ("unit", "offset"))
            raw = spanning(*((end - offset) / unit for end in formats[name].span))
            formats[f"{side}.{own}"] = Format(0, MOST, raw)
        for name, own in self.definition.variables.items():
            if name.startswith(TERM):
                formats[name] = formats[name.removeprefix(TERM)]
            elif name.startswith("_"):
                formats[name] = Format(0, MOST, (0, steps if name == UPDATED else 1), True)
            else:
                formats[name] = _format(self._pathway, name, own, ranges, widths)
        return formats

    def plastic(
        self,
        code: FloatCode | FixedCode,
        units: Mapping[str, float],
        number: Any,
        key: Values,
        formats: Mapping[str, Format] | None = None,
    ) -> Plastic:
        variables = self.definition.variables
        tasks = tuple(
            TaskCode(x.when, x.every, code.routine(x.update)) for x in self.definition.tasks
        )
        constants = code.constants | ({KEY: key} if KEY in code.constants else {})
        raw = {name: values / units[name] for name, values in self.initial().items()}
        if formats:
            raw = {
                k: np.clip(np.rint(x), -formats[k].most, formats[k].most) for k, x in raw.items()
            }
        dtype = np.dtype(number)
        state, own = (dict.fromkeys(names, dtype) for names in (variables, constants))
        return Plastic(
            SynapseKernel("equations", None, state, own, table=dtype, code=tasks),
            constants,
            raw,
            table=code.asm.table,
            units={name: units[name] / own.scale for name, own in variables.items()},
            formats=formats or {},
        )

    def _of_cells(self, side: Any) -> dict[str, Values]:
        group = self._groups[side]
        population = group.population
        if cell := equations_of(population.cell):
            values, arrays = cell.in_si(cell.definition.system)
            values |= {"i": np.arange(population.size), "N": population.size}
            self.arrays |= {f"{side}.{name}": table for name, table in arrays.items()}
            return {f"{side}.{name}": each for name, each in values.items()}
        values = {}
        for name in (
            name for name in tree.names_in(self._trees, "held") if name.startswith(f"{side}:")
        ):
            own = name.partition(":")[2]
            readout, scale = group.readouts[own], self._si(side, own)
            [sign] = readout.terms.values()
            values[f"unit of {side}.{own}"] = sign * readout.unit * scale
            values[f"offset of {side}.{own}"] = readout.offset * scale
        return values

    def _si(self, side: Any, name: str) -> float:
        return quantity(self._groups[side].population.cell.variables[name] or "1").scale

    @staticmethod
    def _gathered(values: Values, neurons: Array) -> Values:
        values = np.asarray(values)
        return values[neurons] if values.ndim and np.ptp(values) else values.flat[0]
