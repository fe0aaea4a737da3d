"""What the top rung is: the user's own model, an outside engine, or a stored run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Stepped
from neurochip.engines.registry import ENGINES
from neurochip.importing.registry import find, runs_itself
from neurochip.ladder.derived_models import unapproximated
from neurochip.ladder.observing import steps_of, truncate
from neurochip.ladder.result import Comparison
from neurochip.ladder.running import steps_in
from neurochip.model.cells import SpikeArray
from neurochip.model.lava_cells import LavaCell
from neurochip.model.network import Network, Original
from neurochip.model.originals import SignalOriginal, SpikingOriginal
from neurochip.model.parts import Population, Projection
from neurochip.model.recording import Recording, Segment, Trace
from neurochip.model.timeline import Change, Run
from neurochip.support.errors import ModelError, unknown
from neurochip.support.findings import DOUBTFUL_READING

Reference = str | Recording | Comparison | None
# The model's own framework, or the engine brian2 if it has none that can run it.
OWN = "own"


@dataclass(frozen=True)
class ReferenceModel:
    """`run` is the top rung's recording if there is one already, and `stored` if the user gave it.

    Without an `original`, the model runs as written on `engine`.
    """

    engine: str | None = None
    run: Recording | None = None
    stored: bool = False
    original: Original | None = None
    doubts: tuple[str, ...] = ()

    @property
    def imported(self) -> bool:
        """Whether the original is the top rung, with the rung "import" below it."""
        return isinstance(self.original, SpikingOriginal)


def choose_reference(reference: Reference, network: Network, stepped: Stepped) -> ReferenceModel:
    framework = network.framework
    if isinstance(reference, Comparison) and (
        reference.signals or any(rung.name == "import" for rung in reference.rungs)
    ):
        reference = OWN
    if reference in (OWN, framework.lower()) and runs_itself(framework):
        if original := original_of(network):
            return ReferenceModel(original=original)
        fate = "edited" if network.original else "stored"
        doubt = (
            f"It was {fate} after its import, so the {framework} model is not at hand to judge "
            "what the import changed."
        )
        return ReferenceModel(doubts=(doubt,))
    named = isinstance(reference, str) and reference not in (OWN, *ENGINES)
    if named and (other := find(lambda one: one.runs_itself and one.title.lower() == reference)):
        headline = f"cannot compare {network.name} with {other.title}"
        raise ModelError(headline, f"It is no {other.title} model.", "Leave the reference out.")
    if reference == OWN and any(isinstance(x.cell, LavaCell) for x in network.populations):
        # Such cells are defined by their steps, and no outside engine has equations for them.
        reference = None
    if reference == OWN and any(x.rewiring for x in network.epochs()[-1].network.projections):
        doubt = "No outside simulator rewires synapses, so nothing judges the float run itself."
        return ReferenceModel(doubts=(doubt,))
    engine, run = engine_and_run("brian2" if reference == OWN else reference, network, stepped)
    stored = isinstance(reference, Recording)
    if stepped.network.lowering and (stored or engine == "nest"):
        cause = "It has rate populations, whose reference is the model as written."
        raise ModelError(f"{network.name} takes no other reference", cause, "Leave it out.")
    doubts = [f"{x.message} {x.remedy}" for x in network.findings if x.code == DOUBTFUL_READING]
    return ReferenceModel(engine, run, stored, doubts=tuple(doubt.strip() for doubt in doubts))


def original_of(network: Network) -> Original | None:
    """The user's own model, if the network still is its import. What it records may differ."""
    written = unapproximated(network)
    first, original = written.as_imported, written.original
    if first is None or not isinstance(original, SpikingOriginal | SignalOriginal):
        return None
    if written.dt != first.dt or not _is_same(_meaning(written.parts()), _meaning(first.parts())):
        return None
    ours, theirs = (_meaning(x.timeline) for x in (written, first))
    return original if _is_same(ours, theirs[: len(ours)]) else None


def _meaning(items: Iterable[Any]) -> list[Any]:
    found: list[Any] = []
    for item in (x.part if isinstance(x, Change) else x for x in items):
        if isinstance(item, Population):
            found += [item.cell, *item.initial.values()]
        elif isinstance(item, Projection):
            found += [item.synapses, item.dynamics]
        elif not isinstance(item, Run):
            found.append(item)
    return found


def _is_same(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    return len(ours) == len(theirs) and all(
        a is b or (isinstance(a, np.ndarray) and np.array_equal(a, b))
        for a, b in zip(ours, theirs, strict=True)
    )


def engine_and_run(
    reference: Reference, network: Network, stepped: Stepped
) -> tuple[str | None, Recording | None]:
    """The engine of the reference, and its run if there is one already."""
    outside = [name for name, one in ENGINES.items() if Stepped in one.runs and name != "float"]
    if isinstance(reference, Recording):
        if reference.engine not in outside:
            raise ModelError(
                f"a recording from the engine {reference.engine} is no reference",
                "It follows the chip's steps, and is no run of the model as written.",
                "Give one from nest or brian2. A board's goes in as the recording to judge.",
            )
        return reference.engine, reference
    if isinstance(reference, Comparison):
        earlier = reference.rungs[0]
        if earlier.name != "reference":
            return None, None
        # Each target draws random spikes with its own generator.
        cells = [group.population.cell for group in stepped.circuits[-1].groups.values()]
        random = any(not (cell.receptors or isinstance(cell, SpikeArray)) for cell in cells)
        same = reference.network is network and steps_of(earlier.recording) == steps_in(stepped)
        return earlier.recording.engine, earlier.recording if same and not random else None
    if reference is not None and reference not in outside:
        raise unknown("reference", reference, outside)
    return reference, None


def fit_stored_run(stored: Recording, stepped: Stepped, labels: Sequence[str]) -> Recording:
    """A stored run, cut to the model's duration and to the traces that the rungs record."""

    def mismatch(cause: str, remedy: str) -> ModelError:
        return ModelError(f"the reference does not match {stepped.network.name}", cause, remedy)

    dt, stored = stepped.network.dt, truncate(stored, steps_in(stepped))
    lasts = list({circuit.epoch.segment: circuit.epoch for circuit in stepped.circuits}.values())
    ours = [epoch.start + epoch.steps for epoch in lasts]
    theirs = [segment.stop for segment in stored.segments]
    prefix = 0 < len(theirs) <= len(ours) and theirs[:-1] == ours[: len(theirs) - 1]
    if not (np.isclose(stored.dt, dt) and prefix and theirs[-1] <= ours[len(theirs) - 1]):
        cause = f"It runs for {theirs} steps of {stored.dt:g} ms, and the model {ours} of {dt:g}."
        raise mismatch(cause, "Run the same model at the same step.")
    segments = []
    for segment, epoch in zip(stored.segments, lasts, strict=False):
        traces: dict[str, dict[str, Trace]] = {}
        for part in (part for part in epoch.network.populations if part.label in labels):
            spikes = segment.spikes.get(part.label)
            if spikes is None or not np.array_equal(spikes.recorded, part.record["spikes"]):
                held = 0 if spikes is None else spikes.recorded.size
                cause = f"It has the spikes of {held} neurons of {part}, which has {part.size}."
                raise mismatch(cause, "Record the spikes of all cells, at the same size.")
        parts: list[Population | Projection]
        parts = [*epoch.network.populations, *epoch.network.projections]
        recorded = ((x.label, name, own) for x in parts for name, own in x.record.items())
        for label, name, members in recorded:
            trace = segment.traces.get(label, {}).get(name)
            if trace and np.isin(members, trace.neurons).all():
                values = trace.values[:, trace.neurons.searchsorted(members)]
                own = Trace(members, trace.steps, values, np.ones(1), np.zeros(1), dt)
                traces.setdefault(label, {})[name] = own
        segments.append(Segment(0, segment.stop, segment.spikes, traces, segment.weights))
    return replace(stored, segments=tuple(segments))
