"""Partition, place, route and check, in order."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike

import numpy as np

from neurochip.mapper.checker import check_layout, check_mapping
from neurochip.mapper.estimates import traffic_in_a_second
from neurochip.mapper.faults import described_machine
from neurochip.mapper.graph import Graph
from neurochip.mapper.machine import Machine
from neurochip.mapper.mapping import Core, Fabric, Mapping, Partition, Partitioner
from neurochip.mapper.place import PLACERS, Placer, beside_targets, following, in_order, place
from neurochip.model.target import Target
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal, unknown
from neurochip.support.findings import Finding

# Recounting sorts a copy of each projection, so larger networks get the check of the layout.
FULLY_CHECKED_SYNAPSES = 1_000_000
# A less orderly mapping must save this share of the traffic, and add at most this share of cores.
_LEAST_SAVING, _MOST_GROWTH = 0.03, 0.1
# Unless the machine is named, a network is spread over at most so many times its fewest cores,
# since the vendor's tools take time for each pair of them. After a refusal, this share is tried.
_MOST_SPREAD, _RETREAT = 8, 0.8


def map_graph(
    graph: Graph,
    target: Target,
    fabric: Fabric,
    machine: str | PathLike[str] | None = None,
    placer: str = "traffic",
    seed: int = 0,
) -> Mapping:
    """Put a graph on cores, with the tables that carry its spikes.

    `machine` fixes the machine, which otherwise grows as needed. `placer` is "traffic" or one of
    `PLACERS`, and `seed` is for the random one.
    """
    if placer not in (names := ("traffic", *PLACERS)):
        raise unknown("placer", placer, names)
    fixed = None if machine is None else described_machine(target, fabric.machines, machine)
    _refuse_long_delays(graph, target)
    stages = _Stages(graph, target, fabric, fabric.partition, fixed, seed)
    mapping = _spread(stages, placer) or _placed(stages, placer)
    small = sum(edge.count for edge in graph.edges) <= FULLY_CHECKED_SYNAPSES
    (check_mapping if small else check_layout)(mapping, graph)
    return mapping


@dataclass(frozen=True)
class _Stages:
    graph: Graph
    target: Target
    fabric: Fabric
    partitioner: Partitioner
    fixed: Machine | None
    seed: int

    # The mapping does not change with the network's seed, unless its synapses do.
    generator: np.random.Generator = field(
        init=False, default_factory=partial(np.random.default_rng, 0)
    )

    @cached_property
    def plain(self) -> Partition:
        orders = [np.arange(node.size, dtype=np.int32) for node in self.graph.nodes]
        return self.partitioner(self.graph, self.target, orders)

    @cached_property
    def grouped(self) -> Partition:
        """With connected neurons together, or else the plain one."""
        from neurochip.mapper.locality.bisect import regrouped

        with suppress(Refusal):
            if orders := regrouped(self.graph, self.plain, self.generator):
                grouped = self.partitioner(self.graph, self.target, orders)
                if len(grouped.parts) <= len(self.plain.parts) * (1 + _MOST_GROWTH):
                    return grouped
        return self.plain

    def place(self, partition: Partition, placer: Placer) -> tuple[Machine, Array]:
        return place(partition, self.target, self.fabric.machines, self.fixed, placer, self.seed)

    def route(self, partition: Partition, machine: Machine, seats: Array) -> Mapping:
        routes = self.fabric.route(self.graph, self.target, partition, machine, seats)
        routers = machine.core_router[seats]
        cores = tuple(
            Core(**vars(part), router=router, chip=(x, y), processor=processor, key=key)
            for part, router, (x, y), processor, key in zip(
                partition.parts,
                routers.tolist(),
                machine.chips[machine.router_chip[routers]].tolist(),
                machine.core_processor[seats].tolist(),
                routes.keys.tolist(),
                strict=True,
            )
        )
        findings = partition.findings + routes.findings
        return Mapping(self.target, machine, cores, routes.tables, self.fabric, findings)


def _spread(stages: _Stages, placer: str) -> Mapping | None:
    """On more cores, if that helps them keep up. Fewer are tried while the machine refuses."""
    spread, fixed, dense = stages.fabric.spread, stages.fixed, stages.plain
    most = fixed.core_router.size if fixed else _MOST_SPREAD * len(dense.parts)
    if spread and placer not in PLACERS and _spans_routers(stages):
        # Cores of connected neurons hear less, and may need less spreading.
        dense = stages.grouped
    while spread and most > len(dense.parts) > 0:
        if not (partitioner := spread(stages.graph, stages.target, dense, most)):
            break
        wider = replace(stages, partitioner=partitioner)
        with suppress(Refusal):
            most = min(most, len(wider.plain.parts))
            if _warnings(wider.plain) <= _warnings(dense):
                return _placed(wider, placer)
        most = int(most * _RETREAT)
    return None


def _spans_routers(stages: _Stages) -> bool:
    with suppress(Refusal):
        return not _on_one_router(*stages.place(stages.plain, in_order))
    return True


def _placed(stages: _Stages, placer: str) -> Mapping:
    if placer in PLACERS:
        return stages.route(stages.plain, *stages.place(stages.plain, PLACERS[placer]))
    return _least_traffic(stages.graph, _candidates(stages, stages.plain))


def _candidates(stages: _Stages, plain: Partition) -> Iterator[Callable[[], Mapping]]:
    """Ways to map, from the most orderly. Any of them may be refused."""
    try:
        machine, seats = stages.place(plain, in_order)
    except Refusal:
        yield lambda: stages.route(plain, *stages.place(plain, in_order))
    else:
        yield partial(stages.route, plain, machine, seats)
        if _on_one_router(machine, seats):
            return
        with suppress(Refusal):
            nearby = stages.place(plain, beside_targets)
            if not np.array_equal(nearby[1], seats):
                yield partial(stages.route, plain, *nearby)

    from neurochip.mapper.locality.anneal import annealed, exchanges

    graph, partition, generator = stages.graph, stages.grouped, stages.generator
    with suppress(Refusal):
        machine, seats = stages.place(partition, beside_targets)
        if partition is not plain:
            yield partial(stages.route, partition, machine, seats)
        if _on_one_router(machine, seats):
            return
        if (pulls := exchanges(graph, stages.fabric.multicast, partition)) is not None:
            placer = following(annealed(pulls, machine, seats, generator))
            yield partial(stages.route, partition, *stages.place(partition, placer))


def _on_one_router(machine: Machine, seats: Array) -> bool:
    return np.unique(machine.core_router[seats]).size < 2


def _least_traffic(graph: Graph, candidates: Iterator[Callable[[], Mapping]]) -> Mapping:
    """Judged by walking each one's tables, so the result is never worse than the first."""

    def packets(mapping: Mapping) -> float:
        return float(traffic_in_a_second(mapping, graph).packets_per_link.sum())

    best: Mapping | None = None
    refusals: list[Refusal] = []
    # Of each mapping that was the best in its turn. A lone candidate needs no measuring.
    records: list[float] = []
    for build in candidates:
        try:
            mapping = build()
        except Refusal as refusal:
            refusals.append(refusal)
            continue
        if best is None:
            best = mapping
            continue
        records = records or [packets(best)]
        own = packets(mapping)
        if own < records[-1] * (1 - _LEAST_SAVING) and _warnings(mapping) <= _warnings(best):
            best, records = mapping, [*records, own]
    if best is None:
        raise refusals[0]
    if len(records) < 2:
        return best
    share = records[-1] / records[0]
    message = (
        f"Grouping what is connected leaves {share:.0%} of the link traffic of in-order cores."
    )
    saving = Finding("less-traffic", "map", "the placement", message, len(best.cores), 1 - share)
    return replace(best, findings=(*best.findings, saving))


def _warnings(mapping: Mapping | Partition) -> set[str]:
    return {finding.code for finding in mapping.findings if finding.severity != "note"}


def _refuse_long_delays(graph: Graph, target: Target) -> None:
    for edge in graph.edges:
        if edge.count and edge.longest_delay > target.longest_delay:
            raise Refusal(
                f"{edge} does not fit {target.name}",
                f"Its longest delay is {edge.longest_delay:,} steps, "
                f"and the target reaches {target.longest_delay:,}.",
                "Use a longer step, or shorter delays.",
                edge.origin,
            )
