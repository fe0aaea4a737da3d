"""Versions of a network in which equations that overflowed have more room."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurochip.approximations.rewriting import rewritten
from neurochip.compiler.circuit import Quantized
from neurochip.compiler.discretizer import discretize
from neurochip.engines.compiling import quantize
from neurochip.engines.measuring import with_ranges
from neurochip.ladder.registers import Register
from neurochip.model.equations import Equations
from neurochip.model.network import Network
from neurochip.model.recording import Recording
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.findings import LOSSES

ROOMS = (1, 4, 16)


def saturated_equations(recording: Recording, registers: Sequence[Register]) -> list[str]:
    """The labels of the parts with equations in which anything but the input overflowed."""
    labels = {each.population for each in recording.overflows if each.register != "input"}
    return sorted(labels & {register.part for register in registers})


def with_given_ranges(network: Network, ranges: dict[str, dict[str, Any]]) -> Network:
    """`ranges` takes the place of those that the equations of these parts give."""

    def rewrite(part: Any) -> Any:
        field = "cell" if hasattr(part, "cell") else "dynamics"
        model = getattr(part, field, None)
        if not (isinstance(model, Equations | SynapseEquations) and part.label in ranges):
            return part
        return replace(part, **{field: replace(model, ranges=ranges[part.label])})

    return rewritten(network, rewrite)


def wider(registers: Sequence[Register], labels: Sequence[str], room: int) -> dict[str, Any]:
    """The ranges of these parts, from `room` times the least to as many times the most."""
    return {
        label: {
            x.variable: _widened((x.least, x.most), room)
            for x in registers
            if x.part == label and (x.least or x.most)
        }
        for label in labels
    }


def _widened(span: Sequence[float], room: int) -> tuple[float, float]:
    """An end keeps its sign, since a pole may lie at 0."""
    ends = np.outer(span, [1 / room, room])
    return float(ends[0].min()), float(ends[1].max())


def with_more_room(quantized: Quantized, labels: Sequence[str]) -> Iterator[Quantized]:
    """With these parts' ranges measured, and then ever wider. The compiler chooses the scales."""
    network = with_given_ranges(quantized.network, {label: {} for label in labels})
    stepped = with_ranges(discretize(network, quantized.target, LOSSES))
    for room in ROOMS:
        ranges = {
            label: {k: _widened(x, room if label in labels else 1) for k, x in own.items()}
            for label, own in stepped.ranges.items()
        }
        others = {label: own for label, own in quantized.scales.items() if label not in labels}
        yield quantize(replace(stepped, ranges=ranges), others, LOSSES)
