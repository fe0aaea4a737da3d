"""The engines, and the stage of compilation that each one runs."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from neurochip import compiler
from neurochip.compiler.circuit import Circuit, Quantized, Stepped
from neurochip.compiler.discretizer import find_step_hazards
from neurochip.compiler.program import Program
from neurochip.compiler.registry import fabric_of
from neurochip.compiler.targets import load_target
from neurochip.engines import compiling
from neurochip.model.footprint import require_room_to_record
from neurochip.model.imperfections import Imperfections
from neurochip.model.network import Network
from neurochip.model.recording import Recording
from neurochip.model.target import Target
from neurochip.support.defaults import DEFAULT_TARGET
from neurochip.support.errors import ModelError, Refusal, unknown
from neurochip.support.findings import LOSSES, accepted_losses, refuse_losses

Compiled = Stepped | Quantized | Program


@dataclass(frozen=True)
class Settings:
    """How to run. Only `imperfections` change a result.

    `progress` is told each number of steps done.
    """

    threads: int | None = None
    progress: Callable[[int], None] | None = None
    checkpoint: str | PathLike[str] | None = None
    gpu: bool = False
    imperfections: Imperfections | None = None

    def __post_init__(self) -> None:
        if self.threads is not None and not (
            isinstance(self.threads, int) and 1 <= self.threads <= 1024
        ):
            raise ModelError(f"cannot run on {self.threads!r} threads", "", "Give 1 to 1024.")


@dataclass(frozen=True)
class Engine:
    """Its `function` makes a recording of a compiled value and `Settings`, and is loaded on use.

    One that is `steppable` follows the chip's step order here, and can stop and go on. One that
    is not `repeatable` may give other spikes in a second run.
    """

    name: str
    runs: tuple[type, ...]
    title: str
    function: str = "timeline:run"
    steppable: bool = False
    repeatable: bool = True
    gpu: bool = False

    @property
    def runs_rate_units(self) -> bool:
        """As they are written, and not as pools of cells."""
        return self.steppable and Stepped in self.runs

    def run(self, compiled: Compiled, settings: Settings) -> Recording:
        settings = replace(settings, gpu=self.gpu)
        if Stepped in self.runs and not self.steppable:
            for part in (
                x for x in compiled.network.epochs()[-1].network.projections if x.rewiring
            ):
                cause, remedy = "Its synapses rewire.", "Use the engine float."
                raise Refusal(
                    f"the engine {self.name} cannot run {part}", cause, remedy, part.origin
                )
        if not self.steppable:
            require_room_to_record(compiled.network.epochs(), 8, spooled=False)
        return pkgutil.resolve_name(f"neurochip.engines.{self.function}")(compiled, settings)

    def require_able(self, imperfections: Imperfections | None, target: Target) -> None:
        """Refuse imperfections that this engine cannot emulate, or that the target cannot have."""
        if imperfections is None:
            return
        if not isinstance(imperfections, Imperfections):
            remedy = "Give a value such as neurochip.Imperfections(drop=1e-4)."
            raise ModelError(f"{imperfections!r} does not describe a machine", "", remedy)
        if not fabric_of(target).find_pace:
            cause = "Its cores wait for each other, and its routers drop nothing."
            remedy = "Use the target spinnaker, or the ideal machine."
            raise Refusal(f"{target.name} has no late or lost packets", cause, remedy)
        if self.name != "emulator":
            cause, remedy = "It does not follow single packets.", "Use the engine emulator."
            raise Refusal(f"the engine {self.name} cannot run an imperfect machine", cause, remedy)

    def prepare_for(
        self, model: Network | Compiled, imperfections: Imperfections | None, **options: Any
    ) -> Compiled:
        """As `prepare`, and mapped if there are imperfections, since packets go to cores."""
        if imperfections is not None:
            named = options.get("target", DEFAULT_TARGET)
            target = load_target(named) if isinstance(model, Network) else model.target
            self.require_able(imperfections, target)
        compiled = self.prepare(model, **options)
        if imperfections and isinstance(compiled, Quantized):
            return compiler.map_onto_cores(compiled)
        return compiled

    def prepare(self, model: Network | Compiled, **options: Any) -> Compiled:
        """The model, compiled as far as this engine needs. `options` are those of `compile`."""
        if isinstance(model, Network):
            if Stepped in self.runs:
                target = options.get("target", DEFAULT_TARGET)
                allow, scales = options.get("allow", ()), options.get("scales")
                stepped = compiler.discretize(model, target, allow, scales)
                return self.check_step_order(stepped, accepted_losses(allow))
            return compiling.compile(model, **options)
        if options:
            cause = f"It is already compiled for {model.target.name}."
            remedy = "Give the option when compiling, or pass the network."
            headline = f"the option {next(iter(options))!r} does not apply to this model"
            raise ModelError(headline, cause, remedy)
        if Stepped in self.runs:
            stepped = model if isinstance(model, Stepped) else model.stepped
            # Whoever compiled it has had the chance to refuse.
            return self.check_step_order(stepped, frozenset(LOSSES))
        if isinstance(model, self.runs):
            return model
        if isinstance(model, Stepped):
            model = compiling.quantize(compiling.lower_stepped(model), model.scales)
        assert isinstance(model, Quantized)
        return compiler.map_onto_cores(model)

    def check_step_order(self, stepped: Stepped, allow: frozenset[str]) -> Stepped:
        """With what the chip's step order loses, if this engine follows that order."""
        if not self.steppable:
            return stepped
        found = find_step_hazards(stepped.circuits, stepped.target, stepped.scales)
        refuse_losses(found, allow, stepped.target.name)
        found = tuple(finding for finding in found if finding not in stepped.findings)
        return replace(stepped, findings=(*stepped.findings, *found)) if found else stepped


_FLOATS, _INTEGERS, _MAPPED = (Stepped,), (Program, Quantized), (Program,)
_BRIAN2, _NEST = "reference.brian2:run", "reference.nest:run"
_VENDOR, _BOARD = "deployment:run_on_vendor", "deployment:run_on_board"
_ARM = "deployment:run_on_arm"
_ALL = (
    Engine("emulator", _INTEGERS, "the chip's integers, through its tables", steppable=True),
    Engine("cuda", _INTEGERS, "the emulator, on an NVIDIA GPU", steppable=True, gpu=True),
    Engine("float", _FLOATS, "the chip's step order, in float64", steppable=True),
    Engine("brian2", _FLOATS, "an outside reference, integrated by Brian2", _BRIAN2),
    Engine("nest", _FLOATS, "an outside reference for large networks, on all cores", _NEST),
    Engine("vendor", _MAPPED, "SpiNNaker's released firmware, or Lava", _VENDOR),
    Engine("arm", _MAPPED, "our C for cells from equations, on a model of the ARM", _ARM),
    Engine("board", _MAPPED, "the user's own SpiNNaker or Loihi", _BOARD, repeatable=False),
)
ENGINES = {engine.name: engine for engine in _ALL}


def engine_for(model: Network | Compiled, name: str | None) -> Engine:
    """The one that is named, or else the emulator, or `float` for a value that is in floats."""
    return engine_named(name or ("float" if isinstance(model, Stepped) else "emulator"))


def engine_named(name: str) -> Engine:
    if name not in ENGINES:
        raise unknown("engine", name, ENGINES)
    if ENGINES[name].gpu:
        # Now, so that nobody waits for a compilation to hear that there is none.
        from neurochip.engines.cuda.device import device

        device()
    return ENGINES[name]


def circuits_of(compiled: Compiled) -> tuple[Circuit, ...]:
    return (compiled.quantized if isinstance(compiled, Program) else compiled).circuits
