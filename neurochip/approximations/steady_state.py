"""Dynamic and random synapses as static ones of the same mean effect."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from neurochip.approximations.measuring import MeasuredActivity, warning
from neurochip.approximations.rewriting import Scaled, rewritten
from neurochip.model.connectivity import Synapses
from neurochip.model.defined_rules import WeightChange
from neurochip.model.dynamics import Stochastic
from neurochip.model.network import Network
from neurochip.model.parts import Projection
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.arrays import Array
from neurochip.support.findings import Finding


def with_static_synapses(
    network: Network, measured: MeasuredActivity
) -> tuple[Network, list[Finding]]:
    findings: list[Finding] = []
    last, firing = network.epochs()[-1].network, cache(measured.firing)

    def rewrite(part: Any) -> Any:
        if not isinstance(part, Projection) or not part.dynamics or part.learns:
            return part
        if isinstance(dynamics := part.dynamics, SynapseEquations | WeightChange):
            return part  # it has no closed form for its mean
        known = {population.label: population for population in last.populations}
        if part.pre not in known:
            return part  # added after the last run
        rate, variation = firing(known[part.pre])

        def factor(block: Synapses, positions: slice) -> Array:
            own = {k: x[positions] if x.ndim else x for k, x in dynamics.parameters.items()}
            if isinstance(dynamics, Stochastic):
                return own["p"]
            times = own["tau_rec"], own["tau_facil"]
            return mean_release(own["U"], *times, rate[block.pre], variation[block.pre])

        static = replace(part, synapses=Scaled(part.synapses, factor), dynamics=None)
        findings.append(_finding(part, static))
        return static

    return rewritten(network, rewrite), findings


def mean_release(
    use: Array, tau_rec: Array, tau_facil: Array, rate: Array, variation: Array
) -> Array:
    """The fixed point of u R for gamma-distributed intervals, with `rate` in spikes per ms.

    It is exact for regular trains, and for any renewal train of this kind without facilitation.
    """
    spread = np.maximum(variation**2, 1e-9)

    def mean_decay(tau: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.exp(-np.log1p(spread / (rate * tau)) / spread)

    recovery, u = mean_decay(tau_rec), use / (1 - (1 - use) * mean_decay(tau_facil))
    return u * (1 - recovery) / (1 - (1 - u) * recovery)


def _finding(dynamic: Projection, static: Projection) -> Finding:
    count, before, after = 0, 0.0, 0.0
    for old, new in zip(dynamic.synapses.blocks(), static.synapses.blocks(), strict=True):
        count += old.pre.size
        before, after = before + float(old.weight.sum()), after + float(new.weight.sum())
    share = after / before if before else 1.0
    message = (
        f"{count} {type(dynamic.dynamics).__name__} synapses are approximated by static ones, "
        f"at their mean for the measured activity: {share:.1%} of their summed weight."
    )
    remedy = "They no longer follow a change of rate; the target generic runs them as written."
    return warning("steady-state-weights", dynamic, message, count, 1 - share, remedy)
