"""The page's section on the load of each core through the run."""

from typing import Any

import numpy as np

from neurochip.analysis.drawing import BLUE, GREY, INK, label, legend, panels, shortened
from neurochip.compiler.program import Program
from neurochip.mapper.load import RunLoad
from neurochip.mapper.pace import Pace
from neurochip.pages.content import Cells, Pair, Picture, Section, Span, TextTable

_GROUPS, _NAMED = 12, 10
_OVERRUN, _OVERFLOW = "#e8893c", "#a3231c"


def load_section(program: Program, pace: Pace | None) -> Section | None:
    if not (pace and (load := pace.load) and load.peak.size):
        return None
    groups = _groups(program)
    busiest = sorted(groups, key=lambda name: -load.peak[:, groups[name]].max())[:_GROUPS]
    rows: list[Cells] = []
    for name in busiest:
        own = groups[name]
        faults = [int(counts[:, own].sum()) for counts in (load.overruns, load.late, load.lost)]
        shares = f"{load.mean[own].mean():.0%}", f"{load.peak[:, own].max():.0%}"
        rows.append((name, *shares, *(Span(f"{x:,}", "failed") if x else "0" for x in faults)))
    table = TextTable(("Cores of", ">Mean", ">Peak", ">Overruns", ">Late", ">Lost"), rows)
    words = "The busiest core's load through the run, and under it that of every core"
    when = "In real time" if load.slowdown == 1 else f"At a slow-down of {load.slowdown:g}"
    return Section(
        "Load of the cores",
        [Pair(Picture(_figure(load, groups, program.graph.dt), words), table)],
        f"{when}, by {pace.basis}. An overrun is a step that a core ends with work left. A late "
        "packet is then still in its queue, and a lost one found the queue full. These are "
        "predicted from counted cycles, and no board has confirmed them."
        + f" The table has the {_GROUPS} busiest of {len(groups)} groups."
        * (len(groups) > _GROUPS),
    )


def _groups(program: Program) -> dict[str, list[int]]:
    """The cores of each population, with its delay and synapse cores apart."""
    cores = program.mapping.cores
    groups: dict[str, list[int]] = {}
    for k in sorted(range(len(cores)), key=lambda k: cores[k].node):
        name = program.graph.nodes[cores[k].node].label
        name += "" if cores[k].holds_neurons else f" ({cores[k].role})"
        groups.setdefault(name, []).append(k)
    return groups


def _figure(load: RunLoad, groups: dict[str, list[int]], dt: float) -> Any:
    """A column of the map has the highest load of its steps."""
    from matplotlib.colors import LinearSegmentedColormap, to_rgba
    from matplotlib.patches import Patch

    figure, (top, cores) = panels(4.4, 2, sharex=True, height_ratios=[1, 2.2])
    times, peak = load.edges * dt, 100 * load.peak
    top.stairs(peak.max(axis=1), times, color=BLUE, lw=1, baseline=None)
    top.axhline(100, color=GREY, lw=0.8, ls="--")
    top.set_ylim(0, 1.08 * max(peak.max(), 100))
    label(top, "", "busiest, %")
    order = np.concatenate(list(groups.values()))
    placed = {"extent": (0, times[-1], order.size, 0), "aspect": "auto", "interpolation": "nearest"}
    shades = LinearSegmentedColormap.from_list("load", ["white", BLUE, INK])
    image = cores.imshow(peak[:, order].T, cmap=shades, vmin=0, vmax=100, **placed)
    marks = {"overrun": (load.overruns, _OVERRUN), "queue overflow": (load.lost, _OVERFLOW)}
    marks = {name: mark for name, mark in marks.items() if mark[0].any()}
    for counts, colour in marks.values():
        cores.imshow((counts[:, order].T > 0)[..., None] * np.array(to_rgba(colour)), **placed)
    if marks:
        legend(figure, [Patch(color=colour) for _, colour in marks.values()], list(marks))
    # Only groups that have the height for it are named.
    ends = np.cumsum([0, *map(len, groups.values())])
    middles = (ends[:-1] + ends[1:]) / 2
    named: list[int] = []
    for k in np.argsort(-np.diff(ends), kind="stable")[:_NAMED].tolist():
        if all(abs(middles[k] - middles[other]) > order.size / 16 for other in named):
            named.append(k)
    names = [shortened(list(groups)[k], 18) for k in named]
    cores.set_yticks(middles[named], names, parse_math=False, usetex=False)
    cores.hlines(ends[1:-1] if len(groups) <= 2 * _NAMED else [], 0, times[-1], color=GREY, lw=0.5)
    label(cores, "time, ms")
    bar = figure.colorbar(image, ax=cores, location="bottom", aspect=35, pad=0.02)
    bar.outline.set_visible(False)
    bar.ax.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    label(bar.ax, "load of each core, % of a step")
    return figure
