"""The part of a projection that joins two populations, and its form in the model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyNN.parameters import simplify

from neurochip.model.cells import MODULATORS
from neurochip.model.connectivity import Connectivity, Listed, Synapses
from neurochip.model.connectors.seeded import Connector
from neurochip.model.dynamics import Dynamics, Learning, TsodyksMarkram
from neurochip.model.parts import Projection
from neurochip.pynn.exceptions import NotAvailable
from neurochip.pynn.sides import Side
from neurochip.pynn.vogels import Vogels
from neurochip.support.arrays import Values, delay_steps

MODULATOR_NAMES = tuple(receptor.name for receptor in MODULATORS)


@dataclass
class Piece:
    """`written` has the script's weights, signed. `parameters` are its synapse type's others."""

    pre: Side
    post: Side
    written: Projection
    synapse_type: Any
    parameters: dict[str, Values]
    _converted: tuple[Connectivity, Values, Connectivity] | None = None

    def __len__(self) -> int:
        held: Any = self.written.synapses
        return held.count if isinstance(held, Connector) else held.pre.size

    @property
    def factor(self) -> Values:
        """The model's weight for a script's weight of 1: one number, or one for each target."""
        if self.written.receptor in MODULATOR_NAMES:
            return 1.0
        return self.post.population.weight_factor(self.written.receptor)

    def factor_at(self, targets: Any) -> Values:
        factor = self.factor
        return factor[targets] if np.ndim(factor) else factor

    def part(self) -> Projection:
        synapses, dynamics = self._synapses(), self.dynamics()
        keeps = dynamics is not None
        part = replace(self.written, synapses=synapses, dynamics=dynamics, keeps_traces=keeps)
        # Factors that differ among the cells are refused when the network is compiled.
        return replace(part, rewiring=part.rewiring and part.rewiring.rescaled(np.max(self.factor)))

    @property
    def inactivation(self) -> Values:
        """The ms for which used resources stay active, before they start to recover."""
        name = self.post.population.celltype.decay_of(self.written.receptor)
        held = self.post.population.parameter_arrays
        if self.synapse_type.kind is not TsodyksMarkram or name not in held:
            return 0.0
        tau = simplify(held[name])
        return tau[self.written.synapses.gather().post] if np.ndim(tau) else tau

    def dynamics(self) -> Dynamics | None:
        dynamics = self.synapse_type.dynamics(self.parameters, self.post.population)
        if isinstance(dynamics, Vogels) and not dynamics.fault(1):
            return self._as_equations(dynamics)
        if isinstance(dynamics, TsodyksMarkram):
            recovers = np.greater(dynamics.tau_rec, 0)
            return replace(dynamics, tau_rec=dynamics.tau_rec + recovers * self.inactivation)
        if not isinstance(dynamics, Learning) or np.all(self.factor == 1):
            return dynamics
        if np.ndim(self.factor):
            raise NotAvailable(
                f"{self.written} cannot learn",
                "Its weights are charges, and the cells that it reaches differ in their effect.",
                "Give those cells the same cm and time constants.",
                self.written.origin,
            )
        return dynamics.rescaled(self.factor)

    def _as_equations(self, rule: Vogels) -> Dynamics:
        celltype, synapses = self.post.population.celltype, self.written.synapses
        if np.any(self.factor != 1) or self.written.receptor in MODULATOR_NAMES:
            cause = "The Vogels2011Rule changes weights that are neither charges nor dopamine."
            remedy = "Use cells with exponential synapses."
            raise NotAvailable(f"{self.written} cannot learn", cause, remedy, self.written.origin)
        delay = synapses.delay if isinstance(synapses, Connector) else None
        delay = delay if isinstance(delay, float) else simplify(synapses.gather().delay)
        dt = self.post.population.state.dt
        sign = celltype.model_receptors(self.written.receptor)[0].sign
        return rule.equations(sign, delay_steps(np.asarray(delay), dt) * dt, self.written.origin)

    def held(self, playback: Any, rounded: bool) -> Synapses:
        """The synapses as the engine holds them, or else as written, in the script's terms."""
        realised = playback.realised(self.part(), rounded)
        if realised is None:
            return self.written.synapses.gather()
        return realised._replace(weight=realised.weight / self.factor_at(realised.post))

    def _synapses(self) -> Connectivity:
        """The same object for as long as it can be, since a new one forgets what was learned."""
        written, factor = self.written.synapses, self.factor
        if np.all(factor == 1):
            return written
        known = self._converted
        if not (known and known[0] is written and np.array_equal(known[1], factor)):
            pre, post, weight, delay = written.gather()
            known = written, factor, Listed(pre, post, weight * self.factor_at(post), delay)
            self._converted = known
        return known[2]
