"""From a Nengo network to a `Network`, and the plan of what stays on the host."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from neurochip.model.adjustments import Adjustment
from neurochip.model.cells import SpikeArray
from neurochip.model.errors import Refusal
from neurochip.model.findings import Finding
from neurochip.model.network import Network, Population
from neurochip.nengo import inputs
from neurochip.nengo.cells import Cells
from neurochip.nengo.host import Plan
from neurochip.nengo.reading import Reader, Sampled
from neurochip.nengo.wiring import Wiring
from neurochip.targets.target import Target

Fitted = TypeVar("Fitted")
# On Loihi, steep cells take a coarser voltage scale, so that the others need not.
# Lava deploys so many kinds of cell in a population as stock processes.
_THRESHOLDS = 4


@dataclass(frozen=True, eq=False)
class Built:
    """`network` has no input spikes and no timeline yet."""

    network: Network
    plan: Plan
    sampled: dict[Any, Sampled]


def build(
    network: Any,
    model: Any,
    target: Target,
    fit: Callable[[Network], Fitted],
    relays: bool | None = None,
    refractory: bool = True,
) -> tuple[Built, Fitted]:
    """`model` is an empty `nengo.builder.Model`, which takes the seeds and the built values.

    `fit` compiles the result. If it refuses full weights, relay cells get their turn.
    """
    built = _built(network, model, target, relays, refractory)
    try:
        return built, fit(built.network)
    except Refusal as refusal:
        if relays is not None or "weight-loss" not in refusal.remedy:
            raise
    for ensemble in network.all_ensembles:
        model.sig.pop(ensemble.neurons)
    model.params.clear()
    model.probes.clear()
    built = _built(network, model, target, True, refractory)
    return built, fit(built.network)


def _built(
    network: Any, model: Any, target: Target, relays: bool | None, refractory: bool
) -> Built:
    reader = Reader(network, model, target, refractory)
    graph, links = reader.graph, reader.graph.folded()
    wiring = Wiring(graph, links, reader.dt, relays, coarse=target.family == "loihi")
    probes = [probe for probe in model.probes if probe not in reader.sampled]
    plan = Plan(graph, links, wiring.ports, probes, model.dt)
    populations = [cells.population(cells.label in plan.decoders) for cells in graph.cells]
    if ports := len(wiring.ports.labels):
        size = ports * inputs.CHANNELS
        populations.append(Population(inputs.LABEL, size, SpikeArray(), record=(), origin=""))
    learning = [part for learner in reader.learners.values() for part in learner.projections()]
    learned = [finding for learner in reader.learners.values() for finding in learner.findings]
    tuning = dict(wiring.tuning)
    if target.family == "spinnaker":
        tuning = {}
    elif target.family == "loihi":
        apart = {part.post for part in learning}
        tuning |= {x.label: _adjustment(x, x.label not in apart) for x in graph.cells}
    made = Network(
        populations,
        [*wiring.projections, *learning],
        dt=reader.dt,
        seed=int(model.seeds[network]),
        name=network.label or "nengo",
        findings=(*_cell_findings(reader), *wiring.findings, *plan.findings(), *learned),
        tuning={label: each for label, each in tuning.items() if each.settings},
    )
    return Built(made, plan, reader.sampled)


def _adjustment(cells: Cells, scaled: bool) -> Adjustment:
    adjustment = Adjustment(patterns=cells.patterns)
    # The bias register is what limits a cell's scale, unless its input does.
    size = np.maximum(np.abs(cells.bias), 1) * -np.expm1(-cells.dt / cells.tau_m)
    size = np.maximum(size, cells.gain / 16)
    classes, span = _THRESHOLDS, size.max() / size.min()
    if not scaled or span < 2:
        return adjustment
    rank = np.maximum(np.ceil(classes * np.log(size / size.min()) / np.log(span) - 1e-9) - 1, 0)
    return replace(adjustment, scales=np.maximum(span ** (-rank / classes), 1 / 256))


def _cell_findings(reader: Reader) -> list[Finding]:
    if not (placed := reader.placed):
        return []
    count = sum(ensemble.n_neurons for ensemble in placed)
    taus = np.unique(np.concatenate([each.tuning.tau_m for each in placed.values()]))
    message = (
        f"{count} neurons run as the chip's LIF cells with tau_m of "
        f"{', '.join(f'{tau:g}' for tau in taus[:4])} ms. They keep their encoders, intercepts and "
        "highest rates, and decoders are solved on their own curves."
    )
    findings = [Finding("nengo-cells", "import", "the ensembles", message, count)]
    if added := [each.tuning.smoothing for each in placed.values() if each.tuning.smoothing]:
        message = (
            f"{len(added)} ensembles are mostly silent at rest, and get {added[0]:g} ms more on "
            "their synapses against noise. A loop through them is that much slower at each."
        )
        findings.append(Finding("slower-synapses", "import", "the ensembles", message, len(added)))
    if count := sum(x.n_neurons for x in placed if not x.neuron_type.spiking):
        message = f"{count} rate neurons run as spiking ones, so their signals carry spike noise."
        remedy = "Filter what they send."
        findings.append(
            Finding("rate-neurons", "import", "the ensembles", message, count, 0, remedy, "warning")
        )
    return findings
