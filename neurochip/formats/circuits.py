"""Integer circuits as JSON and arrays. Kernels go by their names, among those that the chip lists.

Those that were made from equations are stored whole, as `code`.
The names of the parts' fields belong to the format. One that is added needs a default.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, Group, Pathway, Rounding, Scales, StateReadout
from neurochip.compiler.host_poisson import POISSON, RateConstants
from neurochip.compiler.injection import Drive, Injection, Noise, Sine, Stairs, WholeDrive
from neurochip.compiler.quantizer import Quantizer, on_chip
from neurochip.compiler.rewiring import RewiringPlan
from neurochip.compiler.synapse_columns import Columns
from neurochip.compiler.synapse_kernel import Plastic
from neurochip.compiler.weight_stats import WeightStats
from neurochip.formats.archive import COLUMNS
from neurochip.formats.generated_kernels import (
    cell_kernel_from_json,
    kernel_as_json,
    synapse_kernel_from_json,
)
from neurochip.formats.integers import new_parts
from neurochip.formats.networks import Decoder, Encoder, one_if_equal
from neurochip.model.connectivity import Synapses
from neurochip.model.network import Network
from neurochip.model.parts import Population, Projection
from neurochip.support.arrays import Array, require_within
from neurochip.support.errors import ModelError
from neurochip.support.findings import Finding

_CURRENTS = Stairs, Sine, Noise, Drive, WholeDrive
VALUES = StateReadout, Rounding, WeightStats, RateConstants, RewiringPlan, Finding, *_CURRENTS
# The fields of parts that are stored in a way of their own, or that only the compiler reads.
APART = {"population", "rule", "projection", "synapses", "plastic", "held"}
APART |= {"post_kind", "post_scales", "without_step", "formats"}


def _kinds(quantizer: Quantizer) -> dict[str, type]:
    return {kind.__name__: kind for kind in (*VALUES, *quantizer.stored_kinds)}


def _kernel_named(name: str, quantizer: Quantizer, model: object, remedy: str) -> Any:
    for kernel in chain([POISSON], quantizer.kernels(model)):
        if kernel.name == name:
            return kernel
    cause = f"The target {quantizer.target.name} lists no kernel {name!r:.60}."
    raise ModelError("the program has an unknown kernel", cause, remedy)


class CircuitWriter:
    """`described` gives the JSON and fills `arrays`. `columns` then gives the synapses."""

    def __init__(self, quantizer: Quantizer, model: Encoder) -> None:
        self._quantizer, self._model = quantizer, model
        self._encoded = Encoder(_kinds(quantizer), model.arrays)
        self._pathways: list[tuple[Pathway, int]] = []

    def described(self, circuits: Sequence[Circuit]) -> list[dict[str, Any]]:
        """For each circuit, the parts that are new in it, by label."""
        return [
            {label: self._part(label, part, circuit.epoch.network) for label, part in new}
            for circuit, new in zip(circuits, new_parts(circuits), strict=True)
        ]

    def _part(self, label: str, part: Any, network: Network) -> dict[str, Any]:
        own = self._encoded.fields(part, APART)
        if isinstance(part, Group):
            # Tuning and compensation move a cell's parameters.
            if part.population.cell is not network.population(label).cell:
                own["cell"] = self._model(part.population.cell)
            return own | self._kernel(part, part.population.cell)
        if isinstance(part, Pathway):
            own["synapses"] = f"{COLUMNS}{len(self._pathways)}"
            self._pathways.append((part, network.population(part.projection.pre).size))
            if plastic := part.plastic:
                own["plastic"] = self._encoded.fields(plastic, {"rule", "formats"})
                own["plastic"] |= self._kernel(plastic, part.projection.dynamics)
        return own

    def _kernel(self, part: Group | Plastic, model: object) -> dict[str, Any]:
        if (kernel := part.rule) and kernel.code is not None:
            return {"code": kernel_as_json(kernel, part.formats)}
        remedy = "List it in the `kernels` of the chip's quantizer."
        named = kernel and _kernel_named(kernel.name, self._quantizer, model, remedy)
        return {"rule": named.name} if named else {}

    def columns(self) -> Iterator[tuple[str, Array]]:
        """One pathway is in memory at a time, in the narrowest types that hold it."""
        for number, (pathway, senders) in enumerate(self._pathways):
            stats, at = pathway.stats, 0
            largest = senders - 1, stats.fan_in.size - 1, 65535, stats.longest_delay
            whole = Synapses(*(np.empty(stats.count, np.min_scalar_type(x)) for x in largest))
            for block in pathway.synapses.blocks():
                for column, values in zip(whole, block, strict=True):
                    column[at : at + values.size] = values
                at += block.pre.size
            pre, post, weight, delay = whole
            own = {"post": post, "weight": one_if_equal(weight), "delay": one_if_equal(delay)}
            if (pre[1:] >= pre[:-1]).all():
                own["rows"] = np.append(pre.searchsorted(np.arange(senders, dtype=pre.dtype)), at)
            else:
                own["pre"] = pre
            yield from ((f"{COLUMNS}{number}_{name}", np.atleast_1d(x)) for name, x in own.items())


class CircuitReader:
    """The inverse of `CircuitWriter`. What it returns has yet to pass `check_circuits`."""

    def __init__(self, quantizer: Quantizer, model: Decoder, scales: Scales) -> None:
        self._quantizer, self._model, self._scales = quantizer, model, scales
        self._decoded = Decoder(model.arrays, _kinds(quantizer))

    def circuits(
        self, network: Network, stored: Sequence[Mapping[str, Any]]
    ) -> tuple[Circuit, ...]:
        circuits, parts = [], dict[str, Any]()
        for epoch, new in zip(network.epochs(), stored, strict=True):
            now = epoch.network
            for part in (part for part in now.parts() if part.label in new):
                parts[part.label] = self._part(part, dict(new[part.label]), now)
            sections = now.populations, now.projections, now.currents
            groups, pathways, injections = ({x.label: parts[x.label] for x in s} for s in sections)
            circuits.append(Circuit(epoch, groups, pathways, injections))
        return tuple(circuits)

    def _part(self, part: Any, own: dict[str, Any], network: Network) -> Any:
        build = self._decoded.built
        if isinstance(part, Population):
            part = on_chip(self._quantizer, part, network.dt)
            if "cell" in own:
                part = replace(part, cell=self._model(own.pop("cell"), type(part.cell)))
            if "code" in own:
                return build(Group, own, population=part, **cell_kernel_from_json(own.pop("code")))
            rule = self._kernel(own.pop("rule"), part.cell) if "rule" in own else None
            return build(Group, own, population=part, rule=rule)
        if not isinstance(part, Projection):
            held = partial(self._quantizer.current, scales=self._scales[part.population])
            return build(Injection, own, population=part.population, held=held)
        if (plastic := own.pop("plastic", None)) is not None and "code" in plastic:
            plastic = build(Plastic, plastic, **synapse_kernel_from_json(plastic.pop("code")))
        elif plastic is not None:
            plastic = build(Plastic, plastic, rule=self._kernel(plastic.pop("rule"), part.dynamics))
        sizes = [network.population(label).size for label in (part.pre, part.post)]
        stats = self._decoded(own.pop("stats"), WeightStats)
        synapses = self._synapses(own.pop("synapses"), stats, *sizes)
        return build(Pathway, own, projection=part, synapses=synapses, stats=stats, plastic=plastic)

    def _kernel(self, name: str, model: object) -> Any:
        return _kernel_named(name, self._quantizer, model, "Upgrade neurochip, or compile again.")

    def _synapses(self, key: str, stats: WeightStats, senders: int, receivers: int) -> Columns:
        count, arrays = stats.count, self._model.arrays
        limits = {"post": (0, receivers - 1), "weight": (0, 65535)}
        limits["delay"] = stats.shortest_delay, stats.longest_delay
        if (rows := arrays.get(f"{key}_rows")) is None:
            limits["pre"] = 0, senders - 1
        else:
            rows = rows[:].astype(np.int64, casting="safe")
            ends = rows.shape == (senders + 1,) and rows[0] == 0 and rows[-1] == count
            if not ends or (rows[1:] < rows[:-1]).any():
                raise ValueError("the stored rows of synapses are out of order")
        columns = {name: arrays[f"{key}_{name}"] for name in limits}
        for name, column in columns.items():
            shapes = [(count,)] + [(1,)] * (name in ("weight", "delay"))
            widest = np.uint32 if name in ("pre", "post") else np.uint16
            if column.shape not in shapes or not np.can_cast(column.dtype, widest):
                raise ValueError(f"the stored {name} of synapses is of the wrong type or shape")
            if isinstance(column, np.ndarray):
                require_within(f"{name} of a synapse", column, *limits.pop(name))
        synapses = Columns(count, columns, rows, limits)
        if "post" in limits and count:
            # A first read starts Numba while another thread is still busy with the checksum.
            synapses.between(0, 1)
        return synapses
