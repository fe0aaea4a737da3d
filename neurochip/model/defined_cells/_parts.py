"""The parameters and equations that sPyNNaker's further cells share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from neurochip.model.cells import Receptor
from neurochip.model.definitions import Texts
from neurochip.model.equations import Defined, Equations, Regularly
from neurochip.model.parameters import parameter
from neurochip.support.arrays import Values

# By the ending of a receptor's variable: its name, and the letter of its parameters.
_RECEPTORS = {
    "exc": ("excitatory", "E"),
    "exc1": ("excitatory", "E"),
    "exc2": ("excitatory2", "E2"),
    "inh": ("inhibitory", "I"),
}


def receptors_onto(*variables: str) -> tuple[Receptor, ...]:
    """Inhibition is negative, unless it opens a conductance."""
    return tuple(
        Receptor(_RECEPTORS[x[x.index("_") + 1 :]][0], -1 if _is_negative(x) else 1, x)
        for x in variables
    )


def _is_negative(variable: str) -> bool:
    return variable.endswith("_inh") and not variable.startswith("gsyn")


def decaying(receptors: tuple[Receptor, ...]) -> str:
    """The equations of exponential currents or conductances."""
    lines = []
    for name in (each.variable for each in receptors):
        kind, ending = name.split("_")
        unit = "siemens" if kind == "gsyn" else "amp"
        lines.append(f"d{name}/dt = -{name} / tau_syn_{_RECEPTORS[ending][1]} : {unit}")
    return "\n".join(lines)


JUMPS = receptors_onto("arrived_exc", "arrived_inh")
# Round weights often add up to the threshold exactly, which rounding in SI units would undo.
REACHED = "v >= v_thresh - 2**-16 * mV"
JUMP_VARIABLES = {"v": "mV", "isyn_exc": "nA", "isyn_inh": "nA"}


def jumping(per_jump: str, *statements: str) -> Texts:
    """Input that moves v after its own step. `per_jump` is the current that does as much."""
    model = "".join(
        f"arrived_{x} : volt\nisyn_{x} = {per_jump} * arrived_{x} : amp\n" for x in ("exc", "inh")
    )
    code = (
        "v += arrived_exc + arrived_inh",
        *statements,
        "arrived_exc = 0 * mV\narrived_inh = 0 * mV",
    )
    return {"model": model, "regularly": (Regularly("\n".join(code), when="before_thresholds"),)}


LEAKY_JUMPS = jumping("cm / tau_m / -expm1(-dt / tau_m)")


@dataclass(frozen=True, eq=False, kw_only=True)
class Stock(Defined):
    """A cell that SpiNNaker has a binary for. It shows only the variables that a core has."""

    receptors: ClassVar[tuple[Receptor, ...]] = ()
    variables: ClassVar[Mapping[str, str]] = {}
    # The arguments of its `Equations`.
    texts: ClassVar[Mapping[str, Any]]

    @property
    def template(self) -> Equations:  # type: ignore[override]
        """Its equations."""
        return Equations(
            **self.texts,
            receptors=self.receptors,
            parameters=self.parameters,
            units=self.parameter_units,
            initial=self.resting_state(),
        )

    @property
    def step_means(self) -> Collection[str]:
        """Its currents and conductances, if they decay."""
        decays = "tau_syn_E" in self.parameters
        return [name for name in self.variables if decays and name[1:].startswith("syn")]

    def resting_state(self) -> dict[str, Values]:
        """The variables that a user may set, at their initial values."""
        return {x.variable: 0.0 for x in self.receptors if x.variable[1:].startswith("syn")}


@dataclass(frozen=True, eq=False, kw_only=True)
class Leaky(Stock):
    cm: Values = parameter(1.0, "nF", above=0)
    tau_m: Values = parameter(20.0, "ms", above=0)
    v_rest: Values = parameter(-65.0, "mV")
    v_reset: Values = parameter(-65.0, "mV")
    v_thresh: Values = parameter(-50.0, "mV")
    tau_refrac: Values = parameter(0.1, "ms", least=0)
    i_offset: Values = parameter(0.0, "nA")

    def resting_state(self) -> dict[str, Values]:
        """The variables that a user may set, at their initial values."""
        return {"v": self.v_rest, **super().resting_state()}
