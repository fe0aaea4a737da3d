"""The figures of the experiment `liquid`."""

from typing import Any

import numpy as np

from neurochip.analysis.drawing import BLUE, GREY, INK, ORANGE, label, legend, panels
from neurochip.zoo.experiment import Scores
from neurochip.zoo.liquid import memory, multitasking


def draw(floats: Scores, chip: Scores) -> dict[str, Any]:
    figures = {
        "Seven readouts of the first circuit, on a new input.": _readouts(floats, chip),
        "Left: the distance between the states for two spike trains, by the share of their spikes "
        "that differ. Right: what the state at 1 s still says of each earlier segment.": _memory(
            floats, chip
        ),
    }
    if "word" in chip.data[0]:
        figures["A spoken word as spikes, and the first circuit's response."] = _word(floats, chip)
    return figures


def _width(colour: str) -> float:
    """Float is wider, so that it shows where the chip's line lies on it."""
    return 2.6 if colour == ORANGE else 1.1


def _readouts(floats: Scores, chip: Scores) -> Any:
    figure, (top, *axes) = panels(7.5, 8, 9.5, sharex=True)
    first = floats.data[0]
    top.eventplot([np.flatnonzero(train) for train in first["input"].T], colors=INK, lw=1)
    top.set_yticks([])
    label(top, y="Input")
    curves = (first["wanted"], INK, "--"), (first["given"], ORANGE, "-")
    for k, (ax, name) in enumerate(zip(axes, multitasking.NAMES, strict=True)):
        lines = [
            ax.plot(multitasking.TIMES, values[:, k], style, color=colour, lw=_width(colour))[0]
            for values, colour, style in (*curves, (chip.data[0]["given"], BLUE, "-"))
        ]
        label(ax, "Time (ms)" * (ax is axes[-1]), name)
    legend(figure, lines, ["wanted", floats.title, chip.title])
    return figure


def _memory(floats: Scores, chip: Scores) -> Any:
    figure, (left, right) = panels(3.0, 1, 9.5, columns=2)
    segments, bars = np.arange(1, memory.SEGMENTS + 1), []
    for side, colour, shift in ((floats, ORANGE, -0.18), (chip, BLUE, 0.18)):
        distances = side.averaged("distances")
        left.plot(memory.SEPARATION_TIMES, distances.T, color=colour, lw=_width(colour))
        for share, curve in zip(memory.CHANGED, distances, strict=True):
            end = memory.SEPARATION_TIMES[-1] + 5, curve[-5:].mean()
            left.text(*end, f"{share:.0%}", color=colour, fontsize=8, va="center")
        bars.append(
            right.bar(
                segments + shift, [side[f"segment {k}"] for k in segments], 0.36, color=colour
            )
        )
    left.set_xlim(0, 1.12 * memory.SEPARATION_TIMES[-1])
    right.axhline(50, color=GREY, lw=1, ls="--")
    right.set(xticks=segments, ylim=(40, 100))
    label(left, "Time (ms)", "State distance", "Separation")
    label(right, f"Segment of {memory.SEGMENT_MS} ms", "Named rightly (%)", "Fading memory")
    legend(figure, bars, [floats.title, chip.title])
    return figure


def _word(floats: Scores, chip: Scores) -> Any:
    figure, (first, *axes) = panels(2.6, 1, 9.5, columns=3, sharex=True)
    first.plot(*np.nonzero(floats.data[0]["word"]), "|", color=INK, ms=3)
    label(first, "Time (ms)", "Onsets, then offsets, by band", "Input")
    for ax, side, colour in zip(axes, (floats, chip), (ORANGE, BLUE), strict=True):
        ax.plot(*side.data[0]["response"].T, ".", color=colour, ms=1.5)
        label(ax, "Time (ms)", "Cell", side.title)
    return figure
