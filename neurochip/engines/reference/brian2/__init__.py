"""The engine `brian2`: the network as written, integrated by an outside simulator.

Equations mean what they mean to Brian2, with the method that they name.

Built-in cells mean what NEST means. A source's spike at T with delay D starts the current at T + D.
A cell that crosses its threshold within a step fires at the end of that step, from where its delays
and its refractory period count. The spike is recorded under that step, as on every engine.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from typing import Any

from neurochip.compiler.circuit import Stepped
from neurochip.compiler.registry import quantizer_of
from neurochip.compiler.rule_equations import RuleWriter
from neurochip.dynamics.expressions import names_in
from neurochip.engines.reference.brian2.library import runtime, seeded_and_quiet
from neurochip.engines.reference.brian2.playback import Brian2Playback
from neurochip.engines.reference.brian2.texts import without_aliases
from neurochip.engines.reference.spikes import add_counts, source_spikes
from neurochip.engines.registry import Settings
from neurochip.model.equations import equations_of
from neurochip.model.recording import Recording
from neurochip.model.segments import join
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal
from neurochip.support.findings import ANOTHER_DRAW, Finding
from neurochip.support.memo import Memo


def run(stepped: Stepped, settings: Settings) -> Recording:
    sources, segments = source_spikes(stepped), []
    counts: dict[str, Array] = {}
    stepped = _with_rules_written(stepped)
    with runtime() as brian:
        for number, own in groupby(stepped.circuits, lambda circuit: circuit.epoch.segment):
            with seeded_and_quiet([stepped.network.seed, number]), _refusing(brian, stepped):
                playback = Brian2Playback(brian, [*own], sources.get(number, {}), settings.progress)
                pieces = playback.run()
            keep_earlier = quantizer_of(stepped.target).samples_after_step
            segments.append(join(pieces, keep_earlier=keep_earlier))
            add_counts(counts, playback.spikes)
    dt, target, findings = stepped.network.dt, stepped.target.name, tuple(_other_draws(stepped))
    return Recording(dt, target, "brian2", tuple(segments), counts, findings=findings)


def _with_rules_written(stepped: Stepped) -> Stepped:
    """Only in its epochs' networks, from which Brian2's objects are built."""
    write, memo = RuleWriter(), Memo()
    epochs = (replace(x.epoch, network=write(x.epoch.network, memo)) for x in stepped.circuits)
    circuits = (replace(x, epoch=own) for x, own in zip(stepped.circuits, epochs, strict=True))
    return replace(stepped, circuits=tuple(circuits))


@contextmanager
def _refusing(brian: Any, stepped: Stepped) -> Iterator[None]:
    try:
        yield
    except brian.BrianObjectException as error:
        cause = f"Brian2 says: {without_aliases(str(error.__cause__ or error)):.300}"
        headline = f"the engine brian2 cannot run the model {stepped.network.name!r}"
        raise Refusal(headline, cause, "Use another method, or the engine float.") from error


def _other_draws(stepped: Stepped) -> Iterator[Finding]:
    network = stepped.circuits[-1].epoch.network
    trees = {
        str(part): cell.definition.step.trees()
        for part in network.populations
        if (cell := equations_of(part.cell))
    }
    for part in network.projections:
        if isinstance(part.dynamics, SynapseEquations):
            trees[str(part)] = network.definition_of(part).trees()
    for subject in (subject for subject, own in trees.items() if names_in(own, "rand", "randn")):
        message = "Brian2 draws the random numbers of its equations, so they are not the chip's."
        yield Finding(ANOTHER_DRAW, "run", subject, message)
