"""The page's figures of activity, weights and placement. Each is narrow enough for a phone."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from neurochip.analysis.drawing import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    label,
    legend,
    panels,
    shortened,
)
from neurochip.analysis.recording_plots import raster_points, trace_points
from neurochip.analysis.spikes import Trains, spread
from neurochip.compiler.circuit import Rounding
from neurochip.compiler.program import Program
from neurochip.ladder.learning import LearnedWeights
from neurochip.ladder.observing import membrane_of
from neurochip.ladder.rate_outputs import Outputs
from neurochip.ladder.rungs import Rung
from neurochip.model.recording import Traffic
from neurochip.support.arrays import Array
from neurochip.support.findings import APPROXIMATIONS

_COLOURS = {
    "reference": GREY,
    "written": GREY,
    "import": "#4d5a66",
    "float": BLUE,
    "stock": "#4db3c9",
    "quantized": ORANGE,
    "imperfect": "#5b2a86",
}
_COLOURS |= dict(zip(APPROXIMATIONS, cycle(("#8a4fb0", "#c2417f"))))
_ROWS, _SPIKES_PER_ROW, _DOTS = 16, 25, 2000
_UNITS, _TIMES = 4, 400
_PALETTE = (BLUE, ORANGE, GREEN, "#a04ba0", "#c9a400", "#b5403a", "#4db3c9", "#7a5c3e")


def colour(rung: Rung) -> str:
    return _COLOURS.get(rung.name, GREEN)


def histograms(ax: Any, rungs: Sequence[Rung], samples: Sequence[Array], edges: Array) -> None:
    for k, (rung, values) in enumerate(zip(rungs, samples, strict=True)):
        style = {"fill": True, "alpha": 0.35} if k == 0 else {"lw": 1.2}
        ax.stairs(np.histogram(values, edges)[0], edges, color=colour(rung), **style)


def activity(rungs: Sequence[Rung], population: str) -> Any:
    """Overlaid rasters, and under them one neuron's membrane variable."""
    membrane = membrane_of(rungs[-1].network.epochs()[-1].network.population(population))
    found = [s.traces.get(population, {}) for s in rungs[-1].recording.segments]
    traces = next((each for each in found if membrane in each), None)
    heights = [3, 2] if traces else [3]
    figure, axes = panels(0.9 * sum(heights), len(heights), sharex=True, height_ratios=heights)
    rate = max(float(rung.activity[population].rates.mean()) for rung in rungs)
    until = min(rungs[0].recording.duration, 1000 * _SPIKES_PER_ROW / rate if rate else np.inf)
    rows, handles = min(_ROWS, rungs[0].activity[population].counts.size), []
    for k, rung in enumerate(rungs):
        times, neurons = raster_points(Trains.of(rung.recording, population), rows, until)
        # The rungs share each neuron's row, so spikes that agree stack into one stroke.
        lift = 0.8 * ((len(rungs) - 1) / 2 - k) / len(rungs)
        size = min(150 / rows / len(rungs), 16) + 0.6
        axes[0].plot(times, neurons + lift, "|", color=colour(rung), ms=size, mew=1.3)
        handles += axes[0].plot([], [], color=colour(rung), lw=2)
    axes[0].set(ylim=(-0.6, rows - 0.4), xlim=(0, until))
    axes[0].yaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    label(axes[0], "" if traces else "time, ms", "neuron")
    if traces:
        neuron = int(traces[membrane].neurons[0])
        for k, rung in enumerate(rungs):
            times, values = trace_points(rung.recording, population, membrane, neuron)
            shown, width = ~(times > until), max(1.7 - 0.5 * k, 0.7)
            axes[1].plot(times[shown], values[shown], color=colour(rung), lw=width)
        label(axes[1], "time, ms", f"{membrane} of neuron {neuron}")
    legend(figure, handles, [rung.name for rung in rungs])
    return figure


def distributions(rungs: Sequence[Rung], population: str) -> Any:
    figure, axes = panels(4.5, 3)
    shown = (
        ("rates", "rate, Hz", "neurons"),
        ("variation", "ISI coefficient of variation", "neurons"),
        ("correlations", "pair correlation", "pairs"),
    )
    for ax, (name, title, counted) in zip(axes, shown, strict=True):
        samples = [getattr(rung.activity[population], name) for rung in rungs]
        label(ax, title, counted)
        if not (everything := np.concatenate(samples)).size:
            ax.text(0.5, 0.5, "too few spikes", ha="center", color=GREY, transform=ax.transAxes)
            ax.set(xticks=[], yticks=[])
            continue
        least, most = everything.min(), max(everything.max(), everything.min() + 0.01)
        edges = np.linspace(least, most, 31)
        if name == "rates":
            # Bins hold whole numbers of spikes, or some would catch two counts and others one.
            one = 1 / rungs[0].activity[population].seconds
            width = np.ceil((most - least) / 40 / one) * one
            edges = np.arange(least - one / 2, most + width, width)
        histograms(ax, rungs, samples, edges)
    legend(figure, axes[0].patches, [rung.name for rung in rungs])
    return figure


def learned_weights(floats: LearnedWeights, chip: LearnedWeights) -> Any:
    """A dot for each of a sample of synapses."""
    figure, (ax,) = panels(4.0)
    shown = spread(min(floats.final.size, chip.final.size), _DOTS)
    ends = [end([end(floats.final), end(chip.final)]) for end in (np.min, np.max)]
    ax.plot(ends, ends, color=GREY, lw=0.8)
    alpha = max(0.25, 1 / max(shown.size, 1) ** 0.2)
    ax.plot(floats.final[shown], chip.final[shown], ".", color=ORANGE, ms=5, mew=0, alpha=alpha)
    label(ax, "final weight in float, % of w_max", "final weight on the chip")
    return figure


def learning(rungs: Sequence[Rung], projection: str) -> Any:
    """The mean weight's course, and under it the distribution of the final weights."""
    figure, (course, final) = panels(4.0, 2)
    rungs = [rung for rung in rungs if projection in rung.learned]
    finals = [rung.learned[projection].final for rung in rungs]
    everything = np.concatenate(finals)
    edges = np.linspace(everything.min(), max(everything.max(), everything.min() + 0.01), 31)
    for k, rung in enumerate(rungs):
        own, shade = rung.learned[projection], colour(rung)
        marker = "o" if own.times.size < 4 else ""
        course.plot(own.times, own.course, color=shade, lw=max(2.4 - 0.6 * k, 1), marker=marker)
    histograms(final, rungs, finals, edges)
    label(course, "time, ms", "mean change, %")
    label(final, "final weight, % of w_max", "synapses")
    legend(figure, course.lines, [rung.name for rung in rungs])
    return figure


def weight_errors(roundings: Mapping[str, Rounding]) -> Any:
    """For each projection, the errors of a sample of its weights."""
    figure, (ax,) = panels(0.9 + 0.32 * len(roundings))
    for row, rounding in enumerate(roundings.values()):
        nonzero = rounding.wanted > 0
        errors = 100 * (rounding.realised[nonzero] / rounding.wanted[nonzero] - 1)
        errors = np.unique(errors)
        errors = errors[spread(errors.size, 500)]
        alpha = max(0.15, 1 / max(errors.size, 1) ** 0.4)
        ax.plot(errors, np.full(errors.size, row), "|", color=ORANGE, ms=11, mew=2, alpha=alpha)
    ax.axvline(0, color=GREY, lw=0.8)
    names = [shortened(name, 24) for name in roundings]
    ax.set_yticks(range(len(names)), names, parse_math=False, usetex=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    label(ax, "error of a weight's magnitude, %")
    return figure


def output_courses(written: Outputs, chip: Outputs) -> Any:
    """The units that swing most, and the one that errs most, over time."""
    worst = int(np.square(chip.values - written.values).sum(axis=0).argmax())
    widest = np.argsort(-np.ptp(written.values, axis=0), kind="stable").tolist()
    units = sorted([*dict.fromkeys([worst, *widest])][:_UNITS])
    figure, axes = panels(max(2.6, 0.9 + 0.9 * len(units)), len(units), sharex=True, sharey=True)
    for ax, unit in zip(axes, units, strict=True):
        ax.plot(written.times, written.values[:, unit], color=GREY, lw=2.6)
        ax.plot(chip.times, chip.values[:, unit], color=ORANGE, lw=0.9)
        label(ax, "time, ms" if ax is axes[-1] else "", f"unit {unit}")
    legend(figure, axes[0].lines, ["written", "decoded from the chip"])
    return figure


def output_agreement(written: Outputs, chip: Outputs) -> Any:
    """A dot for each of a sample of units and times."""
    figure, (ax,) = panels(max(2.6, 0.9 + 0.9 * min(written.values.shape[1], _UNITS)))
    rows = spread(len(written.values), _TIMES)
    units = np.argsort(-np.ptp(written.values, axis=0), kind="stable")[:20]
    ends = written.values.min(), written.values.max()
    ax.plot(ends, ends, color=INK, lw=0.6)
    dots = (each.values[rows][:, units].ravel() for each in (written, chip))
    ax.plot(*dots, ".", color=ORANGE, ms=4, mew=0, alpha=0.35)
    label(ax, "y as written", "y decoded from the chip")
    return figure


def placement(program: Program, traffic: Traffic) -> Any:
    """Each router in use is a disc that holds its cores, coloured by population."""
    from matplotlib import colormaps
    from matplotlib.collections import EllipseCollection, LineCollection
    from matplotlib.colors import ListedColormap

    machine, cores = program.mapping.machine, program.mapping.cores
    at, links, packets = machine.positions, machine.links, traffic.packets_per_link
    routers = np.array([core.router for core in cores], int)
    used = at[np.concatenate([routers, links[packets > 0].ravel()])]
    low, high = used.min(0) - 1.45, used.max(0) + 1.45
    low, high = np.maximum(low, at.min(0) - 0.5), np.minimum(high, at.max(0) + 0.5)
    figure, (ax,) = panels(1.0 + 3.6 * float(np.clip((high - low)[1] / (high - low)[0], 0.5, 1.1)))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()

    def discs(points: Any, size: float, **style: Any) -> None:
        where = {"units": "xy", "offsets": points, "offset_transform": ax.transData}
        ax.add_collection(EllipseCollection(size, size, 0, **where, **style), autolim=False)

    near = np.all((at > low - 1) & (at < high + 1), axis=1)
    idle = at[links[near[links[:, 0]]]]
    ax.add_collection(LineCollection(list(idle), colors="#e3e7eb", linewidths=0.8), autolim=False)
    if packets.any():
        ends = at[links[packets > 0]]
        # Each direction keeps to its right.
        aside = (ends[:, 1] - ends[:, 0]) @ np.array([[0, -0.05], [0.05, 0]])
        shades = ListedColormap(colormaps["Purples"](np.linspace(0.3, 1, 64)))
        width = float(np.clip(16 / (high - low).max(), 0.4, 4))
        busy = LineCollection(list(ends + aside[:, None]), cmap=shades, linewidths=width)
        busy.set_array(packets[packets > 0])
        busy.set_clim(0, packets.max())
        ax.add_collection(busy, autolim=False)
        bar = figure.colorbar(busy, ax=ax, shrink=0.7, aspect=28)
        bar.set_label("packets on a link", color=INK, fontsize=10)
        bar.ax.tick_params(labelsize=9, color=GREY, labelcolor=INK)
        bar.outline.set_visible(False)
    discs(at[near], 0.66, facecolors="white", edgecolors="#c5ccd3", linewidths=0.6, zorder=3)

    side = int(np.ceil(np.sqrt(np.bincount(machine.core_router).max())))
    order = np.argsort(routers, kind="stable")
    slot = np.empty(routers.size, int)
    slot[order] = np.arange(routers.size) - routers[order].searchsorted(routers[order])
    grid = (np.column_stack([slot % side, side - 1 - slot // side]) - (side - 1) / 2) * 0.44 / side
    colours = [_PALETTE[core.node] if core.node < len(_PALETTE) else GREY for core in cores]
    discs(at[routers] + grid, 0.4 / side, facecolors=colours, zorder=4)

    names = [shortened(node.label, 16) for node in program.graph.nodes[: len(_PALETTE)]]
    names += ["others"] * (len(program.graph.nodes) > len(_PALETTE))
    keys = [ax.plot([], [], "o", color=shade)[0] for shade in (*_PALETTE, GREY)[: len(names)]]
    legend(figure, keys, names)
    return figure
