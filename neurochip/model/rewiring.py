"""Structural plasticity: synapses that form and vanish while a network runs."""

from dataclasses import dataclass, replace
from typing import Literal

from neurochip.model.parameters import Fault, Parameterised, parameter
from neurochip.support.arrays import Values, is_whole

PARTNERS = "random", "recent"
# The cells of a population have one set of these, for all projections that rewire.
SHARED = "rate", "slots", "partner", "remembered", "repeats"


@dataclass(frozen=True, eq=False, kw_only=True)
class Rewiring(Parameterised):
    """The rewiring of Bamford et al. (2010), as sPyNNaker has it.

    Each target cell has `slots` places for synapses, which all projections that rewire share. An
    attempt picks one slot of one cell. A synapse in it is removed with the probability `p_weak` or
    `p_strong`. For an empty slot a source is picked, and joined with the probability

        p_form exp(-d^2 / (2 sigma^2))

    Here d is the distance between the two cells, if each population fills a grid row by row, and
    the grid's edges wrap round. The targets are rewired in runs of up to 256, or of their
    `neurons_per_core`, and a source forms at most `slots` synapses within one run.

    Attributes:
        rate: The attempts in a second, for the whole target population.
        slots: The most synapses that rewire onto one cell.
        weight: That of a new synapse, as a magnitude in the unit of the receptor.
        delay: That of a new synapse, in ms.
        delay_spread: New delays are drawn evenly from `delay` to just below `delay` plus this.
        partner: How a source is picked. "random" takes a projection, and then one of its sources.
            "recent" takes one of the spikes that the run of targets got in the last step, and
            fails if that came by a projection that does not rewire.
        remembered: The most spikes of a step that "recent" picks from.
        repeats: Whether a pair of cells can have several synapses.
        rows: Those of the grid.
        columns: Those of the grid.
        p_form: The probability that a synapse forms between two cells at one place of the grid.
        sigma: The distance over which that probability falls, in cells.
        threshold: A synapse is weak below this weight, which is a magnitude.
        p_weak: The probability that an attempt removes a weak synapse.
        p_strong: The probability that it removes any other.
        seed: The seed of the attempts, in place of one from the network's seed.
    """

    rate: Values = parameter(10_000.0, "Hz", above=0, single=True)
    slots: Values = parameter(32, "", least=1, most=255, whole=True, single=True)
    weight: Values = parameter(0.0, "", least=0, single=True)
    delay: Values = parameter(1.0, "ms", above=0, single=True)
    delay_spread: Values = parameter(0.0, "ms", least=0, single=True)
    partner: Literal["random", "recent"] = "random"
    remembered: Values = parameter(64, "", least=1, most=4096, whole=True, single=True)
    repeats: bool = True
    rows: Values = parameter(16, "", least=1, most=32767, whole=True, single=True)
    columns: Values = parameter(16, "", least=1, most=32767, whole=True, single=True)
    p_form: Values = parameter(0.16, "", least=0, most=1, single=True)
    sigma: Values = parameter(2.5, "cells", above=0, single=True)
    threshold: Values = parameter(0.0, "", least=0, single=True)
    p_weak: Values = parameter(0.0245, "", least=0, most=1, single=True)
    p_strong: Values = parameter(1.36e-4, "", least=0, most=1, single=True)
    seed: int | None = None

    @property
    def buffered_spikes(self) -> int:
        """How many of a step's spikes are kept to pick partners from: none, for random ones."""
        return int(self.remembered) * (self.partner == "recent")

    def fault(self, size: int, member: str = "synapse") -> Fault:
        if self.partner not in PARTNERS:
            return f"partner is {self.partner!r}.", 'Give "random" or "recent".'
        if self.seed is not None and not (is_whole(self.seed, 0) and self.seed < 2**32):
            return f"seed is {self.seed!r}.", "Give a whole number from 0 to 2^32 - 1."
        return super().fault(size, member)

    def rescaled(self, factor: float) -> "Rewiring":
        """The same for weights that are `factor` times as large."""
        return replace(self, weight=self.weight * factor, threshold=self.threshold * factor)
