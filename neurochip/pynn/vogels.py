"""The inhibitory plasticity of Vogels et al. (2011), as PyNN has it for NEURON."""

from dataclasses import dataclass

from neurochip.model.dynamics import Dynamics
from neurochip.model.parameters import parameter
from neurochip.model.synapse_equations import SynapseEquations, Trigger
from neurochip.support.arrays import Values

_TRACES = """
    dpre_trace/dt = -pre_trace / tau : 1 (event-driven)
    dpost_trace/dt = -post_trace / tau : 1 (event-driven)"""
_STEP = "w = polarity * clip(polarity * w + eta * ({}), w_min, w_max)"


@dataclass(frozen=True, eq=False, kw_only=True)
class Vogels(Dynamics):
    """A script's parameters. A spike pairs with the latest one of the other cell."""

    tau: Values = parameter(20.0, "ms", above=0)
    eta: Values = parameter(0.0, "")
    rho: Values = parameter(0.0, "spikes per ms", least=0)
    w_min: Values = parameter(0.0, "", least=0)
    w_max: Values = parameter(1.0, "", above=0)
    dendritic_delay_fraction: Values = parameter(1.0, "", least=0, most=1)

    def equations(self, sign: int, delay: Values, origin: str) -> SynapseEquations:
        """For weights of this `sign`, whose magnitudes the rule changes."""
        share = self.dendritic_delay_fraction
        on_pre = _STEP.format("post_trace - alpha") + "; pre_trace = 1"
        on_post = _STEP.format("pre_trace") + "; post_trace = 1"
        given = {name: getattr(self, name) for name in ("tau", "eta", "w_min", "w_max")}
        ends = sign * float(self.w_max)
        return SynapseEquations(
            _TRACES,
            on_pre="input_post += w",
            triggers=(
                Trigger("pre", on_pre, lag=delay * (1 - share)),
                Trigger("post", on_post, lag=delay * share),
            ),
            parameters=given | {"alpha": 2 * self.rho * self.tau, "polarity": sign},
            units={"alpha": "1", "polarity": "1"},
            ranges={"pre_trace": (0, 1), "post_trace": (0, 1), "w": sorted((0, ends))},
            origin=origin,
        )
