"""The kinds of cell and synapse by the names that a description switches them off with."""

from typing import Any

from neurochip.compiler.circuit import Group, Pathway
from neurochip.compiler.losses import Unsupported, unsupported
from neurochip.compiler.quantizer import Quantizer
from neurochip.compiler.rewiring import FEATURE
from neurochip.compiler.synapse_kernel import Plastic
from neurochip.model import cells, defined_rules, dynamics, trained_cells
from neurochip.model.parts import Population, Projection
from neurochip.model.rewiring import Rewiring
from neurochip.model.target import Target

MECHANISMS: dict[type, str] = {
    cells.CurrExp: "curr_exp",
    cells.CurrAlpha: "curr_alpha",
    cells.CurrDelta: "curr_delta",
    cells.AdaptiveCurrExp: "adaptive",
    cells.CondExp: "cond_exp",
    cells.CondAlpha: "cond_alpha",
    cells.Izhikevich: "izhikevich",
    cells.IzhikevichExp: "izhikevich",
    cells.ATRLIF: "atrlif",
    cells.DiscreteLIF: "discrete_lif",
    cells.SubtractingLIF: "subtractive_reset",
    trained_cells.DelayedSubtractingLIF: "subtractive_reset",
    trained_cells.DoublingLIF: "subtractive_reset",
    trained_cells.DelayedResetLIF: "discrete_lif",
    trained_cells.NonResettingLIF: "discrete_lif",
    trained_cells.MultiSpikeLIF: "multi_spike",
    dynamics.PairSTDP: "stdp",
    dynamics.DopamineSTDP: "dopamine",
    defined_rules.NearestPairSTDP: "nearest_stdp",
    defined_rules.TripletSTDP: "triplet_stdp",
    defined_rules.VogelsSTDP: "vogels_stdp",
    defined_rules.RecurrentSTDP: "recurrent_stdp",
    defined_rules.DopamineGated: "gated_stdp",
    defined_rules.Changeable: "weight_change",
    defined_rules.WeightChange: "weight_change",
    Rewiring: FEATURE,
    dynamics.Hebbian: "hebbian",
    dynamics.PES: "pes",
    dynamics.TsodyksMarkram: "tsodyks_markram",
    dynamics.Quantal: "quantal",
    dynamics.Stochastic: "stochastic",
}


def require_switched_on(part: Population | Projection, kind: object, target: Target) -> None:
    if (name := MECHANISMS.get(type(kind))) in target.switched_off:
        refusal = unsupported(part, target.name)
        cause = f"{refusal.cause} Its description switches the feature {name!r} off."
        raise Unsupported(refusal.headline, cause, refusal.remedy, refusal.origin)


class Restricted:
    """A family that refuses some of its mechanisms."""

    def __init__(self, family: Quantizer) -> None:
        self._family, self._target = family, family.target

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_family"), name)

    def stepped(self, population: Population, dt: float) -> Group:
        require_switched_on(population, population.cell, self._target)
        return self._family.stepped(population, dt)

    def stepped_dynamics(self, pathway: Pathway, dt: float) -> Plastic:
        require_switched_on(pathway.projection, pathway.projection.dynamics, self._target)
        return self._family.stepped_dynamics(pathway, dt)
