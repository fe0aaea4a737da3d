"""The command `run`. A script that calls `setup` several times gives a run for each."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from typer import Exit

from neurochip.cli.display import console, counting, progress_bar, show_json, show_written
from neurochip.cli.options import ModelOptions
from neurochip.cli.summaries import recording_summary, show_counters, show_recording
from neurochip.compiler.program import Program
from neurochip.engines import running
from neurochip.engines.checkpoints import remove_checkpoint
from neurochip.engines.cpu.interrupts import Interrupted
from neurochip.engines.registry import Settings, engine_named
from neurochip.formats.recordings import save_recording
from neurochip.loading import ScriptRun, Source
from neurochip.model.imperfections import Imperfections
from neurochip.model.network import Network
from neurochip.model.originals import SPYNNAKER
from neurochip.model.recording import Recording, UntrustedRun
from neurochip.support.errors import Refusal
from neurochip.support.findings import Finding
from neurochip.support.mpi import world


@dataclass(frozen=True)
class Job:
    model: ModelOptions
    engine: str | None
    threads: int | None
    output: Path | None
    plot: Path | None
    checkpoint: Path | None
    as_json: bool
    imperfections: Imperfections | None = None

    def run(self) -> None:
        # Both are checked before a script runs.
        engine_named(self.engine or "emulator")
        Settings(self.threads)
        if world().rank and not self.checkpoint:
            return self._run_silently()
        try:
            if self.checkpoint:
                source = self._resumable()
                with _ending_as_ctrl_c():
                    self._run_all([source])
                remove_checkpoint(self.checkpoint)
            else:
                self._run_all(self._played("stderr" if self.as_json else "stdout"))
        except Interrupted as stop:
            self._keep(stop.recording)
            raise Exit(128 + signal.SIGINT) from None
        except UntrustedRun as error:
            self._keep_untrusted(error)
            raise Exit(1) from None

    def _played(self, prints: Literal["stdout", "stderr"]) -> list[Source]:
        return self.model.sources(
            ScriptRun(self.engine, self.threads, prints, _counter, self.imperfections)
        )

    def _resumable(self) -> Source:
        source = self.model.source()
        if source.closed_loop:
            cause = "It reacts to its own results, and a script's own state cannot be stored."
            headline = f"{self.model.model} keeps no checkpoint"
            raise Refusal(headline, cause, "Leave --checkpoint out.")
        return source

    def _run_silently(self) -> None:
        """The first rank speaks and writes for all."""
        with (
            open(os.devnull, "w", encoding="utf-8") as nowhere,
            contextlib.redirect_stdout(nowhere),
        ):
            for source in filter(self._runs, self._played("stdout")):
                self._outcome(source)

    def _run_all(self, sources: list[Source]) -> None:
        summaries = []
        if sources and not any(map(self._runs, sources)):
            note = "The script builds a network and does not run it. Give --duration to run it."
            console(stderr=True).print(note)
            sources = []
        for number, source in enumerate(sources, 1):
            recording, network, program = self._outcome(source)
            if program and (straight := self._straight_to_a_board(source, program)):
                recording = replace(recording, findings=(*recording.findings, *straight))
            stored, drawn = (
                path.with_stem(f"{path.stem}-{number}") if path and len(sources) > 1 else path
                for path in (self.output, self.plot)
            )
            if stored:
                save_recording(recording, stored)
            if drawn:
                from neurochip.comparison import plot_recording

                plot_recording(recording, drawn)
            if self.as_json:
                summaries.append(recording_summary(recording, network, program))
            else:
                if len(sources) > 1:
                    console().print(f"Network {number} of {len(sources)}", style="bold")
                show_recording(recording, network, program)
            show_written(stored, drawn)
        if self.as_json:
            show_json(summaries[0] if len(sources) == 1 else {"runs": summaries})

    def _runs(self, source: Source) -> bool:
        idle = source.executed and isinstance(source.model, Network) and not source.model.duration
        return self.model.run_time is not None or not idle

    def _outcome(self, source: Source) -> tuple[Recording, Network, Program | None]:
        duration = self.model.run_time
        if source.played and duration is None:
            assert isinstance(source.model, Network)
            recording, program = source.played()
            return recording, source.model, program
        engine, threads = self.engine or source.engine or "emulator", self.threads or source.threads
        with progress_bar("Compiling") as progress:
            source = source.approximated(duration)
            compiled = engine_named(engine).prepare_for(
                source.model, self.imperfections, **source.options
            )
            compiled = compiled if duration is None else compiled.with_duration(duration)
            network = compiled.network
            steps = counting(progress, "Running", round(network.duration / network.dt))
            recording = running.run(
                compiled,
                engine=engine,
                threads=threads,
                progress=steps,
                checkpoint=self.checkpoint,
                imperfections=self.imperfections,
            )
        return recording, network, compiled if isinstance(compiled, Program) else None

    def _straight_to_a_board(self, source: Source, program: Program) -> tuple[Finding, ...]:
        # Checked here too, since importing the comparison takes time.
        if program.network.framework != SPYNNAKER or world().size > 1:
            return ()
        from neurochip.ladder.running import Runner
        from neurochip.ladder.vendor_scales import findings_for_a_run

        # A session's program knows only what the script had done when it first read.
        played = source.played and self.model.run_time is None
        given = program, source.model if played else program, source.options.get("scales")
        with progress_bar("Trying sPyNNaker's scales") as progress:
            return findings_for_a_run(*given, Runner(self.threads, progress))

    def _keep(self, recording: Recording) -> None:
        """A part never takes the place of an earlier, whole recording."""
        say = console(stderr=True).print
        say(f"Stopped after {recording.duration:g} ms.")
        if self.checkpoint:
            say(f"The same command goes on from {self.checkpoint}", soft_wrap=True)
        elif self.output and recording.duration:
            path = self.output.with_stem(f"{self.output.stem}-partial")
            save_recording(recording, path, compress=False)
            show_written(path)

    def _keep_untrusted(self, error: UntrustedRun) -> None:
        """Nor does a run that cannot be trusted."""
        board = error.recording.board
        assert board
        if self.as_json:
            show_json({"board": board.to_dict()})
        else:
            show_counters(board)
        console(stderr=True).print(f"error: {error}")
        if self.output:
            path = self.output.with_stem(f"{self.output.stem}-untrusted")
            save_recording(error.recording, path)
            show_written(path)


@contextlib.contextmanager
def _ending_as_ctrl_c() -> Iterator[None]:
    """A batch system ends a job with SIGTERM, and the state is then saved too."""

    def stop(number: int, frame: Any) -> None:
        if callable(handler := signal.getsignal(signal.SIGINT)):
            handler(signal.SIGINT, frame)
        else:
            raise SystemExit(128 + number)

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextlib.contextmanager
def _counter(steps: int) -> Iterator[Callable[[int], None]]:
    """A bar only while the engine works, so that it does not break into the script's prints."""
    with progress_bar("Compiling") as progress:
        yield counting(progress, "Running", steps)
