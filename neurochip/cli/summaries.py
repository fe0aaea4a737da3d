"""What `compile` and `run` say, as JSON and as tables."""

from dataclasses import asdict
from typing import Any

import numpy as np

from neurochip.cli.display import console, show_findings, show_table
from neurochip.compiler.compensation import SETTINGS
from neurochip.compiler.program import Program
from neurochip.formats.recipes import Resources
from neurochip.ladder.observing import can_fire
from neurochip.ladder.registers import registers_of, registers_table
from neurochip.ladder.variables import variables_of
from neurochip.mapper.estimates import Estimate
from neurochip.model.board_counters import BoardRun
from neurochip.model.equations import equations_of
from neurochip.model.imperfections import ImperfectRun
from neurochip.model.network import Network
from neurochip.model.recording import Recording
from neurochip.pages.content import Section
from neurochip.support.text import counted

_MOST_ROWS, _MOST_RISKS, _MOST_REGISTERS = 24, 8, 60


def program_summary(program: Program) -> dict[str, Any]:
    mapping, nodes = program.mapping, program.graph.nodes
    return {
        "model": program.network.name,
        "target": program.target.name,
        "machine": mapping.machine.name,
        **Resources.of(program).model_dump(),
        "scales": program.quantized.scales,
        "registers": [asdict(register) for register in registers_of(program.quantized)],
        "core_use": [
            {
                "population": nodes[core.node].label,
                "role": core.role,
                "chip": core.chip,
                "processor": core.processor,
                "neurons": core.neurons.size,
                "use": {name: [int(use.used), int(use.most)] for name, use in core.use.items()},
            }
            for core in mapping.cores
        ],
        "chip_use": [
            {"chip": chip, "use": {name: list(use) for name, use in price.items()}}
            for chip, price in mapping.chips.items()
        ],
        "estimate": program.estimate().to_dict(),
        "findings": [finding.to_dict() for finding in program.findings],
    }


def show_program(program: Program) -> None:
    mapping, taken = program.mapping, Resources.of(program)
    console().print(
        f"{program.network.name} on {program.target.name}: {taken.neurons:,} neurons and "
        f"{taken.synapses:,} synapses on {counted(taken.cores, 'core')} and "
        f"{counted(taken.chips, 'chip')} ({mapping.machine.title}).\n",
        style="bold",
    )
    rows: list[tuple[Any, ...]] = []
    registers = registers_of(program.quantized)
    for position, node in enumerate(program.graph.nodes):
        cores = [core for core in mapping.cores if core.node == position]
        fullest = max(
            (core.fullest for core in cores), key=lambda item: item[1].fraction, default=None
        )
        scales = program.quantized.scales.get(node.label, {})
        # The table of ranges says what those of variables come to.
        shown = {f"{x.variable}_exponent" for x in registers if x.part == node.label}
        rows.append(
            (
                node.label,
                node.size,
                len(cores),
                f"{fullest[1]} {fullest[0]}" if fullest else "on the host",
                ", ".join(
                    f"{name} {value}"
                    for name, value in scales.items()
                    if (value or name not in SETTINGS) and name not in shown
                ),
            )
        )
    show_table("Populations", ("Label", ">Neurons", ">Cores", "Fullest core", "Scales"), rows)
    if registers:
        more = len(registers[_MOST_REGISTERS:])
        note = f"and {more:,} more, which --json lists" * bool(more)
        table = registers_table(registers[:_MOST_REGISTERS])
        console().print(Section("Ranges and bits", [table], note))
    rows = [(name, str(use), f"{use.fraction:.0%}") for name, use in mapping.fullest.items()]
    show_table("Cores: the fullest in each resource", ("Resource", ">Used", ">Full"), rows)
    if chips := mapping.chips:
        title = (
            "Chips" if len(chips) <= _MOST_ROWS else f"The first {_MOST_ROWS} of {len(chips)} chips"
        )
        names = [f">{name[0].upper()}{name[1:]}" for name in next(iter(chips.values()))]
        rows = [(str(chip), *map(str, price.values())) for chip, price in chips.items()]
        show_table(title, ("Chip", *names), rows[:_MOST_ROWS])
    show_estimate(program, program.estimate())
    show_findings(program.findings)


def show_estimate(program: Program, estimate: Estimate) -> None:
    if not (cores := program.mapping.cores):
        return
    busiest = int(estimate.busy_core_load.argmax())
    core, each = cores[busiest], estimate.joules_per_event
    rows = [
        (
            "Real time",
            f"holds, with {1 - estimate.time_needed:.0%} of a step to spare"
            if estimate.real_time
            else f"needs a slow-down of {estimate.slowdown:,.2f}",
        ),
        (
            "Busiest core",
            f"{estimate.core_load[busiest]:.1%} of a step, {estimate.busy_core_load[busiest]:.1%} "
            f"of a busy one ({program.graph.nodes[core.node].label}, {core.role} core "
            f"{core.processor} of chip {core.chip})",
        ),
        ("Busiest link", f"{estimate.link_load.max(initial=0):.1%} of a step"),
        (
            "Energy",
            f"{estimate.joules:.3g} J for a simulated second"
            + (f", {each:.3g} J for a synaptic event" if each else ""),
        ),
        *(("At risk", risk) for risk in estimate.risks[:_MOST_RISKS]),
        ("Rates", estimate.basis),
        ("Sources", " ".join(estimate.sources)),
    ]
    if (more := len(estimate.risks) - _MOST_RISKS) > 0:
        rows.insert(-2, ("At risk", f"{more:,} more, which --json lists."))
    show_table("Estimates for the chip", ("", "Not measured on silicon"), rows)


def _measured(recording: Recording, program: Program | None) -> Estimate | None:
    if program and recording.spike_counts and recording.duration:
        return program.estimate(recording)
    return None


def _levels(recording: Recording, label: str, name: str) -> dict[str, float] | None:
    traces = (segment.traces.get(label, {}).get(name) for segment in recording.segments)
    values = np.concatenate([[], *(trace.values.ravel() for trace in traces if trace)])
    if not (values := values[np.isfinite(values)]).size:
        return None
    return {"mean": values.mean(), "least": values.min(), "most": values.max()}


def recording_summary(
    recording: Recording, network: Network, program: Program | None = None
) -> dict[str, Any]:
    populations: dict[str, dict[str, Any]] = {}
    last = network.epochs()[-1].network
    for population in last.populations:
        label, spikes, neurons = population.label, None, population.size
        recorded = [item.spikes[label] for item in recording.segments if label in item.spikes]
        if label in recording.spike_counts and can_fire(population):
            spikes = int(recording.spike_counts[label].sum())
        elif recorded and can_fire(population):
            spikes, neurons = sum(map(len, recorded)), recorded[-1].recorded.size
        exposure = neurons * recording.duration / 1000
        rate = spikes / exposure if spikes is not None and exposure else None
        populations[label] = {"neurons": population.size, "spikes": spikes, "rate": rate}
        if not equations_of(population.cell) and (y := _levels(recording, label, "y")):
            populations[label]["y"] = y
    summary = {
        "model": network.name,
        "target": recording.target,
        "engine": recording.engine,
        "duration": recording.duration,
        "populations": populations,
        "variables": [
            {"part": x.part, "variable": x.name, "unit": x.unit, **levels}
            for x in variables_of(last)
            if (levels := _levels(recording, x.part, x.name))
        ],
        "overflows": [vars(overflow) for overflow in recording.overflows],
        "findings": [finding.to_dict() for finding in recording.findings],
    }
    if traffic := recording.traffic:
        summary["traffic"] = {
            name: value if isinstance(value, int) else value.tolist()
            for name, value in vars(traffic).items()
        }
    if recording.board:
        summary["board"] = recording.board.to_dict()
    if recording.imperfect:
        summary["imperfect"] = recording.imperfect.to_dict()
    if estimate := _measured(recording, program):
        summary["estimate"] = estimate.to_dict()
    return summary


def show_recording(recording: Recording, network: Network, program: Program | None) -> None:
    summary = recording_summary(recording, network)
    title = f"{network.name} on {recording.target}: {recording.duration:g} ms, {recording.engine}"
    rows = [
        (label, row["neurons"], row["spikes"], f"{row['rate']:.2f}")
        if row["rate"] is not None
        else (label, row["neurons"], "-", "-")
        for label, row in summary["populations"].items()
    ]
    outputs = [
        (label, *(f"{value:.3g}" for value in row["y"].values()))
        for label, row in summary["populations"].items()
        if "y" in row
    ]
    if not outputs or any(row["spikes"] is not None for row in summary["populations"].values()):
        show_table(title, ("Population", ">Neurons", ">Spikes", ">Rate (Hz)"), rows)
        title = "Outputs of the rate units"
    if outputs:
        show_table(title, ("Population", ">Mean y", ">Least", ">Most"), outputs)
    if variables := summary["variables"][:_MOST_REGISTERS]:
        levels = [
            (
                x["part"],
                x["variable"],
                *(f"{x[k]:.4g}" for k in ("mean", "least", "most")),
                x["unit"],
            )
            for x in variables
        ]
        show_table("Recorded variables", ("Of", "Variable", ">Mean", ">Least", ">Most", ""), levels)
    if (traffic := recording.traffic) and program and program.mapping.cores:
        busiest = int(traffic.packets_per_core.argmax())
        core = program.mapping.cores[busiest]
        # That is what the tables do, and would hide the packets that an imperfect machine loses.
        carried = f", {traffic.delivered:,} delivered, {traffic.dropped:,} dropped"
        console().print(
            f"Synaptic events: {traffic.sent:,} sent{carried * (not recording.imperfect)}.\n"
            f"Busiest core: {core.processor} of chip {core.chip} "
            f"({program.graph.nodes[core.node].label}), "
            f"{traffic.packets_per_core[busiest]:,} packets. "
            f"Busiest link: {traffic.packets_per_link.max(initial=0):,} packets.\n"
        )
    if program and (estimate := _measured(recording, program)):
        show_estimate(program, estimate)
    if recording.board:
        show_counters(recording.board)
    show_imperfect(recording.imperfect)
    show_findings(recording.findings)


def show_imperfect(run: ImperfectRun | None) -> None:
    if run:
        from neurochip.ladder.imperfect import faults_section

        console().print(faults_section(run, _MOST_ROWS))


def show_counters(board: BoardRun) -> None:
    from neurochip.ladder.report.tables import counters_section

    console().print(counters_section(board))
