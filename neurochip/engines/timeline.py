"""The engines `emulator`, `cuda` and `float`: a compiled value's timeline, played on a stepper."""

import time
from collections.abc import Sequence
from itertools import groupby

from neurochip.compiler.circuit import Stepped
from neurochip.compiler.rates.rate_model import RateModel
from neurochip.engines.checkpoints import Checkpoint
from neurochip.engines.cpu.interrupts import Interrupted, Uninterrupted
from neurochip.engines.registry import Compiled, Settings, circuits_of
from neurochip.engines.steppers.interface import Progress, Stepper
from neurochip.engines.steppers.player import Player, epochs_of
from neurochip.engines.steppers.rate_units import RateUnits
from neurochip.model.footprint import require_room_to_record
from neurochip.model.network import Epoch
from neurochip.model.recording import Recording, Segment
from neurochip.support.errors import Refusal
from neurochip.support.mpi import world


def run(compiled: Compiled, settings: Settings) -> Recording:
    circuits, folder, kept = circuits_of(compiled), settings.checkpoint, None
    written = isinstance(compiled, RateModel)
    if written and folder is not None:
        cause, remedy = "Rate units run as they are written.", "Use the emulator."
        raise Refusal("the engine float keeps no checkpoint of this model", cause, remedy)
    epochs = epochs_of(compiled)
    require_room_to_record(epochs, 8 if isinstance(compiled, Stepped) else 4)
    if written:
        cells = Player(compiled, settings.threads) if circuits[-1].groups else None
        stepper: Stepper = RateUnits(epochs[0], compiled.target, cells, compiled.findings)
    else:
        kept = None if folder is None else Checkpoint(folder, compiled, settings.imperfections)
        stepper = player = Player(
            compiled,
            settings.threads,
            settings.gpu,
            kept.epoch if kept else 0,
            settings.imperfections,
        )
        if kept:
            kept.attach(player.simulation)
    pieces = kept.pieces if kept else []
    stopped = _play(stepper, epochs, pieces, kept, settings.progress)
    last, segments = pieces[-1][0], []
    pieces = [*pieces, (last, stepper.learned(last, stepper.step))]
    for _, own in groupby(pieces, lambda item: item[0]):
        *recorded, learned = (piece for _, piece in own)
        # An interrupt before an epoch's first step leaves a piece of no steps.
        recorded = [piece for piece in recorded if piece.stop > piece.start] or recorded
        segments.append(stepper.join(recorded + [learned] * bool(learned.weights)))
    if stopped:
        raise Interrupted(stepper.recording(segments))
    return stepper.recording(segments)


def _play(
    stepper: Stepper,
    epochs: Sequence[Epoch],
    pieces: list[tuple[int, Segment]],
    kept: Checkpoint | None,
    progress: Progress,
) -> bool:
    """Add each piece with the number of its segment. True if Ctrl-C stopped it between steps."""
    first, resumed = kept.epoch if kept else 0, bool(pieces)
    if resumed and progress:
        progress(sum(piece.stop - piece.start for _, piece in pieces))
    with Uninterrupted() as interrupt:
        for position, epoch in enumerate(epochs[first:], first):
            if position > first and not epoch.start:
                ended = epochs[position - 1].segment
                pieces.append((ended, stepper.learned(ended, stepper.step)))
            if position > first or not resumed:
                stepper.enter(epoch, {})
            # Even a timeline of no steps gives a piece.
            while (steps := epoch.start + epoch.steps - stepper.step) or not pieces:
                stopped, stepper.deadline = False, kept.due if kept else None
                try:
                    stepper.run(steps, interrupt, progress)
                except KeyboardInterrupt:
                    # Ranks would stop in different steps, and wait for each other.
                    if interrupt.forced or world().size > 1:
                        raise
                    stopped = True
                pieces += [(epoch.segment, piece) for piece in stepper.collect()]
                done = epoch is epochs[-1] and stepper.step == epoch.start + epoch.steps
                if kept and (stopped or done or time.monotonic() >= kept.due):
                    kept.save(position)
                if stopped:
                    return True
        try:
            interrupt.allow()
        except KeyboardInterrupt:
            return True
    return False
