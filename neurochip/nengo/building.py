"""From a Nengo network to a `Network`, and the plan of what stays on the host."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from nengo.builder.ensemble import get_activities
from nengo.connection import LearningRule
from nengo.exceptions import BuildError

from neurochip.compiler.refusals import without_parts
from neurochip.compiler.registry import chip_of
from neurochip.model.adjustments import Adjustment
from neurochip.model.cells import SpikeArray
from neurochip.model.network import Network
from neurochip.model.parts import Hints, Population
from neurochip.model.target import Target
from neurochip.nengo import inputs
from neurochip.nengo.cells import EnsembleCells
from neurochip.nengo.defined import DefinedCells
from neurochip.nengo.host import Plan
from neurochip.nengo.learning import LearningConnection, read_learning
from neurochip.nengo.literal import find_probed
from neurochip.nengo.placing import Placed, is_spiking, name_of
from neurochip.nengo.probing import ModelProbes, StateProbe
from neurochip.nengo.reading import ModelReader
from neurochip.nengo.rectifiers import GENERIC_REST, Rectifiers
from neurochip.nengo.smoothing import drop_needless
from neurochip.nengo.wiring import ProjectionBuilder
from neurochip.support.errors import ModelError, NeurochipError, Refusal, Refusals
from neurochip.support.findings import Finding

Fitted = TypeVar("Fitted")
# On Loihi, steep cells take a coarser voltage scale, so that the others need not.
# Lava deploys so many kinds of cell in a population as stock processes.
_THRESHOLDS = 4
# Rates that are off by more than these shares of their size get a remedy, and a warning.
_NOTABLY_OFF, _FAR_OFF = 0.05, 0.15


@dataclass(frozen=True, eq=False)
class BuiltModel:
    """`network` has no input spikes and no timeline yet."""

    network: Network
    plan: Plan
    sampled: dict[Any, StateProbe]


def build(
    network: Any,
    model: Any,
    target: Target,
    fit: Callable[[Network], Fitted],
    relays: bool | None = None,
    refractory: bool = True,
    tuned: Collection[str] = (),
) -> tuple[BuiltModel, Fitted]:
    """`model` is an empty `nengo.builder.Model`, which takes the seeds and the built values.

    `fit` compiles the result. If it refuses full weights, relay cells get their turn. So they
    do if `tuned`, the labels in a tuning that `fit` applies, has one that only they bring.
    If parts are refused, the rest is compiled all the same, for the reasons that it may add.
    """
    refusals = Refusals()
    read = partial(ModelReader, network, model, target, refractory, refusals)
    try:
        result = _fitted(read, fit, relays, set(tuned))
    except (NeurochipError, BuildError) as error:
        if not refusals:
            raise
        # Any other error may stem from what stands in for a refused part.
        if isinstance(error, Refusal):
            refusals.add(error)
    refusals.raise_any(f"{network.label or 'the model'} does not fit {target.name}")
    return result


def _fitted(
    read: Callable[[], ModelReader],
    fit: Callable[[Network], Fitted],
    relays: bool | None,
    tuned: set[str],
) -> tuple[BuiltModel, Fitted]:
    reader = read()
    network, model, built = reader.network, reader.model, _built(reader, relays)
    try:
        return built, fit(built.network)
    except (Refusal, ModelError) as error:
        lacking = tuned - _labels(built)
        if relays is not None or not (lacking or _loses_weights(error)):
            raise
        first = error
    for ensemble in network.all_ensembles:
        model.sig.pop(ensemble.neurons)
    model.params.clear()
    model.probes.clear()
    built = _built(read(), True)
    if not tuned <= _labels(built) and not lacking & _labels(built):
        raise first
    try:
        return built, fit(built.network)
    except Refusal as refusal:
        # The first speaks of the user's own connections.
        raise (first if _loses_weights(refusal) and not lacking else refusal) from None


def _labels(built: BuiltModel) -> set[str]:
    return {part.label for part in built.network.parts()}


def _loses_weights(error: NeurochipError) -> bool:
    return isinstance(error, Refusal) and any("weight-loss" in x.remedy for x in error.reasons)


def _link_all(reader: ModelReader) -> tuple[list[LearningConnection], dict[Any, StateProbe]]:
    """Add the noise, connections and probes. Gives those that learn, and the probes of state."""
    network, model = reader.network, reader.model
    learners: dict[Any, LearningConnection] = {}
    probes = ModelProbes(reader, learners)
    for probe in network.all_probes:
        probes.tap(probe)
    for ensemble in network.all_ensembles:
        reader.add_noise(ensemble)
    # A rule's error can be connected once the rule is there.
    for connection in sorted(
        network.all_connections, key=lambda x: isinstance(x.post_obj, LearningRule)
    ):
        if is_spiking(pre := connection.pre_obj) and pre not in reader.placed:
            raise BuildError(f"Cannot read {pre}: it is not in the model.")
        if connection.learning_rule_type is None:
            reader.static(connection)
        elif learner := read_learning(reader, connection):
            learners[connection] = learner
    for probe in network.all_probes:
        with reader.refusals.gathering():
            probes.read(probe)
            model.probes.append(probe)
    model.params.update(dict.fromkeys([network, *network.all_networks]))
    return list(learners.values()), probes.sampled


def _built(reader: ModelReader, relays: bool | None) -> BuiltModel:
    (learners, sampled), network, model = _link_all(reader), reader.network, reader.model
    graph, links, chip = reader.graph, reader.links(), chip_of(reader.target)
    for placed in reader.placed.values():
        placed.forget_rates()
    drop_needless(graph, links)
    wiring = ProjectionBuilder(graph, links, reader.dt, relays, coarse=chip.weight_exponents)
    probes = [probe for probe in model.probes if probe not in sampled]
    plan = Plan(graph, links, wiring.ports, probes, model.dt)
    for cells in graph.cells:
        if isinstance(cells, Rectifiers) and chip.exact_order:
            cells.rest = GENERIC_REST
    populations = [cells.population(cells.label in plan.decoders) for cells in graph.cells]
    if ports := len(wiring.ports.labels):
        size = ports * inputs.CHANNELS
        populations.append(Population(inputs.LABEL, size, SpikeArray(), record=(), origin=""))
    learning = [part for learner in learners for part in learner.projections()]
    learned = [finding for learner in learners for finding in learner.findings]
    tuning = dict(wiring.tuning)
    if chip.fine_weights:
        tuning = {}
    elif chip.scales_by_neuron:
        populations = [replace(x, hints=Hints(prepared=True)) for x in populations]
        apart = {part.post for part in learning}
        tuning |= {x.label: _adjustment(x, x.label not in apart) for x in graph.cells}
    made = Network(
        populations,
        [*wiring.projections, *learning],
        dt=reader.dt,
        seed=int(model.seeds[network]),
        name=network.label or "nengo",
        framework="Nengo",
        findings=(*_cell_findings(reader), *wiring.findings, *plan.findings(), *learned),
        tuning={label: each for label, each in tuning.items() if each.settings},
    )
    if unfit := {placed.cells.label for placed in reader.placed.values() if not placed.fits}:
        rest = without_parts(made, unfit)
        kept = {part.label for part in rest.parts()} - unfit
        made = replace(rest, tuning={k: x for k, x in made.tuning.items() if k in kept})
    return BuiltModel(made, plan, sampled)


def _adjustment(cells: EnsembleCells, scaled: bool) -> Adjustment:
    adjustment = Adjustment(patterns=cells.patterns)
    # The bias register is what limits a cell's scale, unless its input does.
    size = np.maximum(np.abs(cells.bias), 1) * -np.expm1(-cells.dt / cells.tau_m)
    size = cells.gain if isinstance(cells, Rectifiers) else np.maximum(size, cells.gain / 16)
    classes, span = _THRESHOLDS, size.max() / size.min()
    if not scaled or span < 2:
        return adjustment
    rank = np.maximum(np.ceil(classes * np.log(size / size.min()) / np.log(span) - 1e-9) - 1, 0)
    return replace(adjustment, scales=np.maximum(span ** (-rank / classes), 1 / 256))


def _literal_finding(ensemble: Any, name: str, placed: Placed, built: Any) -> Finding:
    count, cells = ensemble.n_neurons, placed.cells
    wanted = get_activities(built, ensemble, placed.points[: len(placed.usual_rates)])
    error = float(np.linalg.norm(placed.usual_rates - wanted) / (np.linalg.norm(wanted) or 1))
    finding = Finding("nengo-neurons", "import", name, "", count, error)
    if not cells.literal:
        message = (
            f"Its {count} rectified linear neurons are probed, and lie on a slow loop. To keep the "
            f"loop's dynamics they run as LIF cells, whose rates are off by {error:.0%} RMS."
        )
        return replace(finding, code="rate-curve", message=message, severity="warning")
    message = f"Its {count} neurons are used one by one, and keep Nengo's"
    if isinstance(cells, Rectifiers):
        message += f" rate curve up to {1000 / cells.dt:g} Hz. Each takes {cells.copies} cells."
    else:
        message += " gains and membrane. Intervals are whole steps"
        message += f", which moves rates by {error:.0%} RMS." if error else "."
        message += " The chip's voltage has no floor, so they wake later after inhibition."
        if error > _NOTABLY_OFF and np.any(cells.refractory):
            finding = replace(finding, remedy="A shorter dt cuts that error about in proportion.")
    if error > _FAR_OFF and not isinstance(cells, Rectifiers):
        return replace(finding, code="rate-curve", message=message, severity="warning")
    return replace(finding, message=message)


def _cell_findings(reader: ModelReader) -> list[Finding]:
    placed = {k: x for k, x in reader.placed.items() if not isinstance(x.cells, DefinedCells)}
    findings, quick = [], [each for each in placed.values() if not each.cells.literal]
    if defined := [x for x in reader.placed if x not in placed]:
        count = sum(x.n_neurons for x in defined)
        names = ", ".join(dict.fromkeys(type(x.neuron_type).__name__ for x in defined))
        message = f"{count} neurons run their own equations, with Nengo's gains: {names}."
        if any(reader.placed[x].cells.copies > 1 for x in defined):
            message += " One with negative rates takes two cells, one for each sign of spike."
        findings.append(Finding("nengo-equations", "import", "the ensembles", message, count))
    if count := sum(each.tuning.gain.size for each in quick):
        taus = np.unique(np.concatenate([each.tuning.tau_m for each in quick]))
        message = (
            f"{count} neurons run as the chip's LIF cells with tau_m of "
            f"{', '.join(f'{tau:g}' for tau in taus[:4])} ms. They keep their encoders, intercepts "
            "and highest rates, and decoders are solved on their own curves."
        )
        findings.append(Finding("nengo-cells", "import", "the ensembles", message, count))
    probed = find_probed(reader.network)
    for ensemble, each in placed.items():
        if each.cells.literal or ensemble in probed:
            name = name_of(ensemble, reader.network)
            findings.append(_literal_finding(ensemble, name, each, reader.model.params[ensemble]))
    if added := [x.tuning.smoothing for x in quick if x.cells.smoothing and x.tuning.smoothing]:
        message = (
            f"{len(added)} ensembles are mostly silent at rest, and get {added[0]:g} ms more on "
            "their synapses against noise. A loop through them is that much slower at each."
        )
        findings.append(Finding("slower-synapses", "import", "the ensembles", message, len(added)))
    if count := sum(x.n_neurons for x in reader.placed if not x.neuron_type.spiking):
        message = f"{count} rate neurons run as spiking ones, so their signals carry spike noise."
        remedy = "Filter what they send."
        findings.append(
            Finding("rate-neurons", "import", "the ensembles", message, count, 0, remedy, "warning")
        )
    return findings
