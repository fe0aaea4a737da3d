"""A folder from which a run goes on: its state, and a file for each stretch that it recorded.

A save adds the new stretch and then replaces the state, so the folder is whole at every moment.
"""

import contextlib
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from neurochip import __version__
from neurochip.compiler.circuit import Circuit
from neurochip.compiler.program import Program
from neurochip.engines.cpu.simulation import Simulation
from neurochip.engines.cpu.snapshots import restore, snapshot
from neurochip.engines.registry import Compiled, circuits_of
from neurochip.formats.archive import FilePath, read_archive, reading, write_archive
from neurochip.formats.integers import digest_of, numbers_of
from neurochip.formats.recordings import load_recording, save_recording
from neurochip.model.imperfections import Imperfections, ImperfectRun
from neurochip.model.recording import Recording, Segment
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.errors import ModelError, Refusal
from neurochip.support.mpi import world

VERSION = 1
SECONDS_BETWEEN_SAVES = 30.0
# Saves are spaced so that they take no more than this share of the time.
_MOST_SHARE = 0.05
_STATE = "state.npz"
_OWN = re.compile(r"state\.npz|recorded-\d+\.npz|\.[0-9a-f]{32}\.part")


class Checkpoint:
    """`epoch` is the circuit to go on in, and `pieces` what was recorded in each segment."""

    def __init__(
        self, folder: FilePath, compiled: Compiled, imperfections: Imperfections | None
    ) -> None:
        if world().size > 1:
            raise Refusal("cannot keep checkpoints under MPI", "", "Run on threads instead.")
        circuits = circuits_of(compiled)
        self.folder, self._identity = Path(folder), _identity(compiled, circuits, imperfections)
        # The name of its engine ties each file of recordings to this run.
        self._empty = Recording(compiled.network.dt, compiled.target.name, self._identity, ())
        self._epochs = [circuit.epoch for circuit in circuits]
        self.epoch, self.pieces = 0, list[tuple[int, Segment]]()
        self._files = self._saved = 0
        self._stored: tuple[Any, Any] | None = None
        if (self.folder / _STATE).exists():
            self._read()
        elif self.folder.is_file():
            cause = "It is a file, and a checkpoint is a folder."
            raise ModelError(f"cannot keep a checkpoint in {folder}", cause, "Give another path.")
        self.due = time.monotonic() + SECONDS_BETWEEN_SAVES

    def _read(self) -> None:
        with read_archive(self.folder / _STATE, "checkpoint", VERSION) as (manifest, arrays):
            if manifest["identity"] != self._identity:
                cause = "Its model, duration, target, engine or machine is not this one."
                if manifest["neurochip"] != __version__:
                    cause = f"It was made by neurochip {manifest['neurochip']}."
                remedy = "Repeat the first command to go on, or give another folder."
                raise ModelError("the checkpoint is of another run", cause, remedy)
            self.epoch, self._files = _count(manifest["epoch"]), _count(manifest["files"])
            files = [load_recording(self._recorded(k)) for k in range(self._files)]
            if any(file.engine != self._identity for file in files):
                raise ValueError("it holds another run's recordings")
            recorded = [piece for file in files for piece in file.segments]
            self.pieces = list(zip(map(_count, manifest["segments"]), recorded, strict=True))
            self._require_whole(_count(manifest["step"]))
        self._stored, self._saved = (manifest, arrays), len(self.pieces)

    def _require_whole(self, step: int) -> None:
        """The pieces have to cover each segment up to the stored step, with no gap or overlap."""
        epoch = self._epochs[self.epoch]
        if not epoch.start <= step <= epoch.start + epoch.steps:
            raise ValueError("its step is not in the run")
        ends = {x.segment: x.start + x.steps for x in self._epochs[: self.epoch]}
        ends[epoch.segment] = step
        reached = dict.fromkeys(ends, 0)
        for segment, piece in self.pieces:
            if piece.start != reached.get(segment):
                raise ValueError("its recordings do not follow on each other")
            reached[segment] = piece.stop
        if reached != ends:
            raise ValueError("its recordings do not end at its step")

    def attach(self, simulation: Simulation) -> None:
        """Take the new simulation whose state is to be saved, and give it any that is stored."""
        self._simulation = simulation
        if not self._stored:
            return
        (manifest, arrays), self._stored = self._stored, None
        with reading(self.folder / _STATE, "checkpoint"):
            restore(simulation, manifest["step"], arrays)
            for label, (count, step) in manifest.get("synapse_overflows", {}).items():
                simulation.counters.synapse_overflows[label][:] = _count(count), _count(step)
            for label, register, neuron, step in manifest["first_overflows"]:
                simulation.counters.first_overflows[label, register] = _count(neuron), _count(step)

    def save(self, epoch: int) -> None:
        began, files, simulation = time.monotonic(), self._files, self._simulation
        if new := tuple(piece for _, piece in self.pieces[self._saved :]):
            recording = replace(self._empty, segments=new)
            save_recording(recording, self._recorded(files), compress=False)
            files += 1
        firsts = simulation.counters.first_overflows.items()
        manifest = {
            "identity": self._identity,
            "epoch": epoch,
            "step": int(simulation.step),
            "files": files,
            "segments": [segment for segment, _ in self.pieces],
            "first_overflows": [[*name, *place] for name, place in firsts],
            "synapse_overflows": {
                label: own.tolist() for label, own in simulation.counters.synapse_overflows.items()
            },
        }
        state = snapshot(simulation)
        write_archive(self.folder / _STATE, "checkpoint", VERSION, manifest, state, compress=False)
        self._files, self._saved, now = files, len(self.pieces), time.monotonic()
        self.due = now + max(SECONDS_BETWEEN_SAVES, (now - began) / _MOST_SHARE)

    def _recorded(self, number: int) -> Path:
        return self.folder / f"recorded-{number}.npz"


def _count(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"it has {value!r:.20} where a count belongs")
    return value


def remove_checkpoint(folder: Path) -> None:
    """The state goes first. Other files stay, and so does a folder that holds any."""
    with contextlib.suppress(OSError):
        (folder / _STATE).unlink()
        for path in folder.iterdir():
            if _OWN.fullmatch(path.name):
                path.unlink()
        folder.rmdir()


def _identity(
    compiled: Compiled, circuits: Sequence[Circuit], imperfections: Imperfections | None
) -> str:
    """A digest of all that decides the bits and what is recorded."""
    parts = [__version__, type(compiled).__name__, compiled.network.seed, compiled.network.dt]
    digests = [digest_of(parts)]
    for circuit, numbers in zip(circuits, numbers_of(circuits), strict=True):
        epoch = circuit.epoch
        populations = [circuit.groups[label].population for label in numbers["groups"]]
        pathways = [circuit.pathways[label] for label in numbers["pathways"]]
        shape = [
            [(x.size, x.record, x.sample_every) for x in populations],
            [(x.projection.pre, x.projection.post, x.receptor) for x in pathways],
            [x.projection.sample_every for x in pathways],
            [x.population for x in circuit.injections.values()],
            [epoch.segment, epoch.start, epoch.steps, epoch.assignments],
        ]
        for part in (x.projection for x in pathways):
            if isinstance(part.dynamics, SynapseEquations):
                triggers = [(x.side, x.event, x.lag) for x in part.dynamics.all_triggers]
                shape.append([part.record, triggers, part.dynamics.linked])
        digests.append(digest_of([numbers, shape]))
    if isinstance(compiled, Program):
        digests.append(digest_of(vars(compiled.mapping.tables)))
        if imperfections:
            cores = [(x.node, x.neurons, x.role, x.slots) for x in compiled.mapping.cores]
            digests.append(digest_of([ImperfectRun(imperfections).to_dict(), cores]))
    return digest_of(digests)
