"""The emulator against the vendor's code or a board, bit for bit."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from neurochip.comparison.identity import Difference, Identity, identity
from neurochip.comparison.running import Progress, Runner, program_of
from neurochip.engines.recorded import rerecorded
from neurochip.engines.table import ENGINES, engine_named
from neurochip.model.errors import ModelError
from neurochip.model.findings import Finding
from neurochip.model.network import Network, Population
from neurochip.program import Program
from neurochip.targets.target import Target

# What a family's tools cannot read as one register, or at all. Loihi may keep both currents in one.
_DERIVED = {"spinnaker": {"isyn", "u"}, "loihi": {"isyn_exc", "isyn_inh"}}


@dataclass(frozen=True, eq=False)
class Verification:
    """`findings` are those of the other engine's run, which say how far it is independent."""

    model: str
    target: str
    engine: str
    duration: float
    identity: Identity
    findings: tuple[Finding, ...]

    @property
    def compared(self) -> int:
        return self.identity.compared

    @property
    def differing(self) -> int:
        return self.identity.differing

    @property
    def first_difference(self) -> Difference | None:
        return self.identity.first

    @property
    def passed(self) -> bool:
        return self.compared > 0 and not self.differing

    @property
    def verdict(self) -> str:
        relation = "equals" if self.passed else "differs from"
        verdict = f"The engine {self.engine} {relation} the emulator. {self.identity}"
        tallies = self.identity.tallies
        cells = {tally.population for tally in tallies if tally.variable != "spikes"}
        if self.passed and not any(tally.spikes for tally in tallies if tally.population in cells):
            verdict += " No cell fired, so thresholds and resets were not checked."
        return verdict

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "target": self.target,
            "engine": self.engine,
            "duration": self.duration,
            "passed": self.passed,
            "verdict": self.verdict,
            **self.identity.to_dict(),
            "findings": [finding_dict(finding) for finding in self.findings],
        }

    def __rich__(self) -> Group:
        title = Text(f"{self.model} on {self.target}, {self.duration:g} ms", "bold")
        table = Table("Population", "Variable", box=None, pad_edge=False)
        for name in ("Compared", "Differing", "First step", "Neuron", "Emulator", self.engine):
            table.add_column(Text(name[0].upper() + name[1:]), justify="right")
        for tally in self.identity.tallies:
            cells = [
                tally.population,
                tally.variable,
                f"{tally.compared:,}",
                f"{tally.differing:,}",
            ]
            if first := tally.first:
                found = "absent" if first.found is None else first.found
                cells += map(str, (first.step, first.neuron, first.expected, found))
            table.add_row(*map(Text, cells), style="red" if first else None)
        notes = [Text(f"{item.severity}: {item}", "yellow") for item in self.findings]
        word = ("Passed. ", "bold green") if self.passed else ("Failed. ", "bold red")
        return Group(title, table, *notes, Text.assemble(word, self.verdict))


def finding_dict(finding: Finding) -> dict[str, Any]:
    """In plain numbers, with None for a size that JSON cannot hold."""
    size = float(finding.size) if abs(finding.size) < float("inf") else None
    return {**asdict(finding), "count": int(finding.count), "size": size}


def verify(
    model: Network | Program,
    target: str | Target | None = None,
    duration: float | None = None,
    *,
    engine: str = "vendor",
    progress: Progress | None = None,
    **options: Any,
) -> Verification:
    """Compare the spikes and variables of every neuron at every step, and the learned weights.

    A `Network` is compiled with `options`, for `spinnaker` unless `target` says otherwise.
    """
    outside = [name for name, known in ENGINES.items() if known.runs == (Program,)]
    if engine_named(engine).runs != (Program,):
        cause = "It does not run the deployed network."
        remedy = f"Choose from: {', '.join(outside)}."
        raise ModelError(f"cannot verify against the engine {engine}", cause, remedy)
    compiled = program_of(model, target, duration, options)
    groups = compiled.quantized.circuits[-1].groups.values()
    if compiled.target.family == "loihi" and not any(x.population.cell.receptors for x in groups):
        cause = "It has only sources, and on Loihi the host draws their spikes itself."
        headline = f"there is nothing of {compiled.network.name} to verify"
        raise ModelError(headline, cause, "Add cells.")

    def everything(population: Population) -> Population:
        derived = _DERIVED.get(compiled.target.family, set())
        variables = [name for name in population.cell.variables if name not in derived]
        return replace(population, record=["spikes", *variables], sample_every=1)

    program, runner = rerecorded(compiled, everything), Runner(progress=progress)
    # First, since it is the one that may refuse.
    found = runner.run(engine, program, engine)
    expected = runner.run("emulator", program, "emulator")
    return Verification(
        program.network.name,
        program.target.name,
        engine,
        expected.duration,
        identity(expected, found),
        tuple(finding for finding in found.findings if finding not in program.findings),
    )
