"""sPyNNaker's structural plasticity, as a `Rewiring`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurochip.model.rewiring import Rewiring
from neurochip.pynn.exceptions import InvalidConnection
from neurochip.pynn.spynnaker.models import StaticSynapse, STDPMechanism
from neurochip.support.errors import user_line

__all__ = [
    "DistanceDependentFormation",
    "LastNeuronSelection",
    "RandomByWeightElimination",
    "RandomSelection",
    "StructuralMechanismSTDP",
    "StructuralMechanismStatic",
]


@dataclass
class RandomSelection:
    pass


@dataclass
class LastNeuronSelection:
    spike_buffer_size: int = 64


@dataclass
class DistanceDependentFormation:
    """The lateral values are for a population that projects onto itself."""

    grid: Any = (16, 16)
    p_form_forward: float = 0.16
    sigma_form_forward: float = 2.5
    p_form_lateral: float = 1.0
    sigma_form_lateral: float = 1.0


@dataclass
class RandomByWeightElimination:
    threshold: float
    prob_elim_depressed: float = 0.0245
    prob_elim_potentiated: float = 1.36e-4


@dataclass
class Structure:
    """The arguments that both mechanisms have."""

    partner_selection: Any
    formation: Any
    elimination: Any
    f_rew: float
    initial_weight: float
    initial_delay: Any
    s_max: int
    with_replacement: bool
    seed: int | None

    def __post_init__(self) -> None:
        wanted = {
            "partner_selection": (RandomSelection, LastNeuronSelection),
            "formation": (DistanceDependentFormation,),
            "elimination": (RandomByWeightElimination,),
        }
        for name, kinds in wanted.items():
            if not isinstance(getattr(self, name), kinds):
                names = " or ".join(f"{kind.__name__}(...)" for kind in kinds)
                raise _invalid(f"Its {name} is {getattr(self, name)!r:.60}.", f"Give {names}.")
        if np.shape(self.formation.grid) != (2,):
            raise _invalid(f"Its grid is {self.formation.grid!r:.60}.", "Give two lengths.")
        if np.shape(self.initial_delay) not in ((), (2,)):
            cause = f"Its initial_delay is {self.initial_delay!r:.60}."
            raise _invalid(cause, "Give a number, or the two ends of a range.")

    def rewiring(self, lateral: bool) -> Rewiring:
        forms, removes = self.formation, self.elimination
        (shortest, longest), (rows, columns) = np.broadcast_to(self.initial_delay, 2), forms.grid
        recent = isinstance(self.partner_selection, LastNeuronSelection)
        return Rewiring(
            rate=self.f_rew,
            slots=self.s_max,
            weight=abs(self.initial_weight),
            delay=shortest,
            delay_spread=longest - shortest,
            partner="recent" if recent else "random",
            remembered=getattr(self.partner_selection, "spike_buffer_size", Rewiring.remembered),
            repeats=bool(self.with_replacement),
            rows=int(rows),
            columns=int(columns),
            p_form=forms.p_form_lateral if lateral else forms.p_form_forward,
            sigma=forms.sigma_form_lateral if lateral else forms.sigma_form_forward,
            threshold=abs(removes.threshold),
            p_weak=removes.prob_elim_depressed,
            p_strong=removes.prob_elim_potentiated,
            seed=self.seed,
        )


def _invalid(cause: str, remedy: str) -> InvalidConnection:
    return InvalidConnection("a structural mechanism is not valid", cause, remedy, user_line())


class StructuralMechanismStatic(StaticSynapse):
    def __init__(
        self,
        partner_selection: Any,
        formation: Any,
        elimination: Any,
        f_rew: float = 1e4,
        initial_weight: float = 0.0,
        initial_delay: Any = 1.0,
        s_max: int = 32,
        with_replacement: bool = True,
        seed: int | None = None,
        weight: Any = 0.0,
        delay: Any = None,
    ) -> None:
        parts, first = (partner_selection, formation, elimination), (initial_weight, initial_delay)
        self.structure = Structure(*parts, f_rew, *first, s_max, with_replacement, seed)
        super().__init__(weight, delay)


class StructuralMechanismSTDP(STDPMechanism):
    def __init__(
        self,
        partner_selection: Any,
        formation: Any,
        elimination: Any,
        timing_dependence: Any,
        weight_dependence: Any,
        voltage_dependence: Any = None,
        dendritic_delay_fraction: float = 1.0,
        f_rew: float = 1e4,
        initial_weight: float = 0.0,
        initial_delay: Any = 1.0,
        s_max: int = 32,
        with_replacement: bool = True,
        seed: int | None = None,
        weight: Any = 0.0,
        delay: Any = None,
        backprop_delay: bool = True,
    ) -> None:
        parts, first = (partner_selection, formation, elimination), (initial_weight, initial_delay)
        self.structure = Structure(*parts, f_rew, *first, s_max, with_replacement, seed)
        rule = timing_dependence, weight_dependence, voltage_dependence, dendritic_delay_fraction
        super().__init__(*rule, weight=weight, delay=delay, backprop_delay=backprop_delay)
