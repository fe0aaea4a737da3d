"""The fixed-point format of each variable of equations, as the report and `compile` show it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurochip.analysis.spikes import spread
from neurochip.compiler.circuit import Quantized, Stepped
from neurochip.compiler.generated import equations_run_by
from neurochip.dynamics.ranges import Format, Range
from neurochip.dynamics.system import System
from neurochip.engines import running
from neurochip.engines.rerecording import change_recording
from neurochip.ladder.running import steps_in
from neurochip.model.equations import Equations
from neurochip.model.recording import Overflow, Trace
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.pages.content import Cells, Span, TextTable

# A further run traces about so many values of a variable, and at least so many members.
_VALUES, _MEMBERS = 1 << 20, 8


@dataclass(frozen=True)
class Register:
    """A variable on the chip, in its own `unit`.

    It is expected from `least` to `most`, which were `given` or else measured in float. The
    register has `bits`, `holds` values up to that size, and steps by `resolution`. `saturated` is
    the share of its samples that were at that limit, where a run has been looked at.
    """

    part: str
    variable: str
    unit: str
    least: float
    most: float
    given: bool
    holds: float
    resolution: float
    bits: int
    saturated: float | None = None

    @property
    def bits_used(self) -> int:
        """By the expected range, with the sign. The others are room above it."""
        units = max(abs(self.least), abs(self.most)) / self.resolution
        return min(math.ceil(math.log2(units + 1)) + 1, self.bits)


def registers_of(quantized: Quantized) -> list[Register]:
    circuit, ranges, found = quantized.circuits[-1], quantized.floats.ranges, list[Register]()
    for label, group in circuit.groups.items():
        if cell := equations_run_by(group):
            system = cell.definition.system
            found += _registers(label, cell, system, group.formats, ranges.get(label, {}))
    for label, pathway in circuit.pathways.items():
        if pathway.plastic and isinstance(rule := pathway.projection.dynamics, SynapseEquations):
            system = circuit.epoch.network.definition_of(pathway.projection).system
            found += _registers(label, rule, system, pathway.plastic.formats, ranges.get(label, {}))
    return found


def with_saturations(quantized: Quantized, overflows: Sequence[Overflow]) -> list[Register]:
    """A core counts overflows for a member as a whole, so those parts run again and are traced."""
    registers, parts = registers_of(quantized), {x.population for x in overflows}
    suspects = [x for x in registers if x.part in parts]
    traces = traces_of(quantized, suspects, overflows) if suspects else {}

    def share(x: Register) -> float | None:
        full = [np.abs(t.values).ravel() > x.holds - x.resolution / 2 for t in traces[x]]
        return float(np.concatenate(full).mean()) if full else None

    return [replace(x, saturated=share(x) if x in traces else 0.0) for x in registers]


def traces_of(
    model: Quantized | Stepped, registers: Sequence[Register], overflows: Sequence[Overflow] = ()
) -> dict[Register, list[Trace]]:
    """From a further run, by segment: of some members, with the first that overflowed."""
    steps, pathways = steps_in(model), model.circuits[-1].pathways

    def choose(part: Any) -> Any:
        size = pathways[part.label].stats.count if part.label in pathways else part.size
        first = [x.first_neuron for x in overflows if x.population == part.label]
        members = np.union1d(spread(size, max(_VALUES // steps, _MEMBERS)), first).astype(int)
        record = {x.variable: members[members < size] for x in registers if x.part == part.label}
        every = -(-steps * _MEMBERS // _VALUES) if record else part.sample_every
        return replace(part, record=record, sample_every=every)

    watched: Any = model
    engine = "emulator" if isinstance(model, Quantized) else "float"
    run = running.run(change_recording(watched, choose, choose), engine=engine)
    return {
        x: [t for own in run.segments if (t := own.traces.get(x.part, {}).get(x.variable))]
        for x in registers
    }


def _registers(
    label: str,
    model: Equations | SynapseEquations,
    system: System,
    formats: Mapping[str, Format],
    measured: Mapping[str, Range],
) -> Iterator[Register]:
    for name, variable in system.variables.items():
        own, given = formats[name], name in model.ranges
        span = own.span if given or own.stamp else measured.get(name, own.span)
        least, most = (float(end) / variable.scale for end in span)
        step, bits = 2.0**own.exponent / variable.scale, int(own.most).bit_length() + 1
        yield Register(label, name, variable.unit, least, most, given, own.most * step, step, bits)


def registers_table(registers: Sequence[Register]) -> TextTable:
    rows: list[Cells] = []
    ran = any(x.saturated is not None for x in registers)
    for k, x in enumerate(registers):
        first = not k or registers[k - 1].part != x.part
        span = f"{x.least:.3g} to {x.most:.3g}" + ", given" * x.given
        name = x.variable + f", {x.unit}" * bool(x.unit)
        figures = f"±{x.holds:.3g}", f"{x.resolution:.2g}", f"{x.bits_used} of {x.bits}"
        share = "-" if x.saturated is None else f"{100 * x.saturated:.3g} %"
        last = [Span(share, "failed" * bool(x.saturated))] * ran
        rows.append((Span(x.part * first, "strong"), name, span, *figures, *last))
    columns = "Of", "Variable", ">Range", ">Holds", ">Resolution", ">Bits"
    return TextTable((*columns, *[">Saturated"] * ran), rows)
