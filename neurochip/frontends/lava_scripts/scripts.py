"""Runs a Lava script with the chip in the place of Lava's runtime."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from neurochip.compiler.program import Program
from neurochip.frontends.lava_scripts.cells import is_float
from neurochip.frontends.lava_scripts.diversion import diverted
from neurochip.frontends.lava_scripts.front_end import TARGET
from neurochip.frontends.lava_scripts.original import FixedOriginal, FloatOriginal
from neurochip.frontends.lava_scripts.runtime import PASSIVE, Runtime
from neurochip.importing.scripts.runner import Captured, Script, execute, without_empty
from neurochip.model.network import Network
from neurochip.model.recording import Recording
from neurochip.model.timeline import Run
from neurochip.support.errors import ModelError, Refusal
from neurochip.support.findings import Finding

_OWN = {"target": TARGET}


@dataclass(frozen=True)
class _Finished:
    script: Script
    runtime: Runtime
    position: int

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(
            Finding("host-computed", "import", f"process {x.label!r}", f"It is on the host. {why}")
            for x, why in self.runtime.hosted.items()
            if x.stock not in PASSIVE
        )

    def results(self) -> tuple[Recording, Program | None]:
        session = self.runtime.chip.session
        assert session
        recording = session.recording()
        return replace(recording, findings=(*self.findings, *recording.findings)), session.program

    def network(self, duration: float | None = None) -> Network:
        if duration is not None:
            self.runtime.go_on(max(Run(duration).steps(1.0) - self.runtime.step, 0))
        chip = self.runtime.chip
        assert chip.session
        network = chip.session.history()
        kind = FloatOriginal if any(map(is_float, chip.nodes)) else FixedOriginal
        original = kind(self.script.staged(), self.position, self.network)
        named = replace(network, name=self.script.path.stem, findings=self.findings)
        return replace(named, framework="Lava", original=original)


def play(script: Script) -> list[Captured]:
    staging, runtimes = script.staging, list[Runtime]()
    options = without_empty(staging.choose(dict(_OWN)))
    if options.pop("approximate", None):
        raise ModelError(f"{script.path} takes no approximation", "", "Leave that out.")

    def start(processes: Sequence[Any]) -> Runtime:
        own = dict(options)
        runtime = Runtime(processes, own, staging.counter)
        is_fixed = not any(map(is_float, runtime.chip.nodes))
        if is_fixed and own.get("engine") == "float" and not staging.own_sake:
            # Its integers are the model itself, and what it reads decides what it does next.
            del own["engine"]
        if (earlier := sum(bool(x.chip.nodes) for x in runtimes)) < len(staging.foreseen):
            runtime.chip.foreseen = staging.foreseen[earlier].timeline
        runtimes.append(runtime)
        return runtime

    try:
        with diverted(start):
            execute(script)
    finally:
        for runtime in runtimes:
            runtime.stop()
    ended = [_Finished(script, runtime, position) for position, runtime in enumerate(runtimes)]
    on_chip = [x for x in ended if x.runtime.chip.session]
    reasons = dict.fromkeys(str(one) for x in ended if x not in on_chip for one in x.findings)
    if not (on_chip or staging.own_sake):
        cause = next(iter(reasons), "It runs no neurons or connections.")
        raise Refusal(f"{script.path} leaves nothing for a chip", cause, "Use `neurochip run`.")
    if staging.own_sake and (reasons or not on_chip):
        whole = "a network of it" if on_chip else "it"
        print(f"{script.path.name}: no part of {whole} ran on the chip.", file=sys.stderr)
        sys.stderr.writelines(f"  {reason}\n" for reason in reasons)
    return [
        Captured(x.network(), dict(_OWN), x.runtime.closed_loop, x.results, x.network)
        for x in on_chip
    ]
