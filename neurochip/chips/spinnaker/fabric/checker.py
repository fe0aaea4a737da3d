"""SpiNNaker's rules, as sPyNNaker applies them when each core is a Population."""

import math
from collections import Counter

import numpy as np

from neurochip.chips.spinnaker.fabric.tables import RoutingTables
from neurochip.mapper.checker import homes, require, require_offsets, require_stated, where
from neurochip.mapper.graph import Graph
from neurochip.mapper.mapping import Core, Mapping
from neurochip.support.arrays import Array


def check_layout(mapping: Mapping, tables: RoutingTables, graph: Graph) -> None:
    limits, cores = mapping.target.limits, mapping.cores
    columns = tables.key, tables.mask, tables.route
    require_offsets(tables.start, len(mapping.machine.routers), "routing tables", *columns)
    require(np.diff(tables.start).max() <= limits["router_entries"], "a routing table is too long")
    require(not np.any(tables.mask % (1 << limits["colour_bits"])), "a mask compares the colour")

    helpers = _synapse_cores(mapping)
    _check_learning(mapping, graph, helpers)
    sdram: Counter[int] = Counter()
    next_key = 0
    for k, core in sorted(enumerate(cores), key=lambda item: item[1].key):
        name, size, node = where(core), core.neurons.size, graph.nodes[core.node]
        require(core.key >= next_key, f"{name} sends another core's keys")
        next_key = core.key + (size * max(core.stages, 1) << limits["colour_bits"])
        require(next_key <= 2**32, f"{name} has keys of over 32 bits")
        sdram[core.router] += core.use.get("bytes of SDRAM", (0,))[0]
        require(sdram[core.router] <= limits["sdram_bytes"], f"chip {core.chip} is out of SDRAM")
        if core.role == "delay":
            _check_delay_core(mapping, core)
        if not core.holds_neurons:
            continue
        require((core.stages, core.source) == (0, -1), f"{name} has stages")
        most = limits["neurons" if core.role == "neuron" else "sources"]
        require(size <= most, f"{name} is full")
        if core.role == "neuron":
            require(core.slots.bit_count() == 1, f"{name} has {core.slots} slots")
            require(0 < core.slots <= _ring(mapping, graph, core), f"{name} has too many slots")
            ring = 2 * core.slots * size * node.receptors
            base = limits["neuron_core_bytes"]
            cells = size * (limits["neuron_bytes"] + node.extra_bytes)
            if node.code:
                cells += node.code.data_bytes
                around = limits["neuron_code_bytes" if helpers[k] else "combined_code_bytes"]
                require_stated(core, "bytes of ITCM", around + node.code.code_bytes)
            require_stated(core, "bytes of DTCM", base + cells + (0 if helpers[k] else ring))
            for helper in helpers[k]:
                require_stated(cores[helper], "bytes of DTCM", base + ring)
        if group := node.generator_size:
            first = core.neurons[0] // group * group
            run = np.arange(first, min(first + group, node.size))
            require(np.array_equal(core.neurons, run), f"{name} splits a random generator")
    served = [core.source for core in cores if core.role == "delay"]
    require(len(set(served)) == len(served), "a core has two delay cores")


def _synapse_cores(mapping: Mapping) -> list[list[int]]:
    """For each core, its synapse cores."""
    helpers: list[list[int]] = [[] for _ in mapping.cores]
    for k, core in enumerate(mapping.cores):
        if core.role == "synapse":
            require(0 <= core.source < len(helpers), f"{where(core)} serves no core")
            served = mapping.cores[core.source]
            require(
                (served.role, served.node, served.slots, 0)
                == ("neuron", core.node, core.slots, core.stages)
                and np.array_equal(served.neurons, core.neurons),
                f"{where(core)} differs from the core that it serves",
            )
            require(served.router == core.router, f"{where(core)} is not on its neurons' chip")
            helpers[core.source].append(k)
    return helpers


def _check_learning(mapping: Mapping, graph: Graph, helpers: list[list[int]]) -> None:
    limits = mapping.target.limits
    for edge in graph.edges:
        if not (edge.count and (edge.plastic or edge.modulates)):
            continue
        for core, own in zip(mapping.cores, helpers, strict=True):
            if (core.node, core.role) != (edge.post, "neuron"):
                continue
            name = where(core)
            spare = core.slots - edge.longest_delay
            require(spare >= int(edge.plastic), f"{name} lacks slots for {edge.label!r}")
            allowed = (1,) if edge.modulates else (0, 1)
            require(len(own) in allowed, f"{name} learns with {len(own)} synapse cores")
            each = limits["history_bytes"] + 2 * core.slots * graph.nodes[edge.post].receptors
            least = limits["neuron_core_bytes"] + core.neurons.size * each
            require_stated(mapping.cores[own[0]] if own else core, "bytes of DTCM", least)


def _check_delay_core(mapping: Mapping, core: Core) -> None:
    limits, name = mapping.target.limits, where(core)
    require(0 <= core.source < len(mapping.cores), f"{name} delays no core")
    source = mapping.cores[core.source]
    require(
        source.holds_neurons
        and source.node == core.node
        and np.array_equal(source.neurons, core.neurons),
        f"{name} differs from the core that it delays",
    )
    require(1 <= core.stages <= limits["delay_stages"], f"{name} has {core.stages} stages")
    require(core.slots > 0, f"{name} has stages of no length")
    counters = core.neurons.size * 2 ** math.ceil(math.log2(core.stages * core.slots + 1))
    require(limits["delay_core_bytes"] + counters <= limits["dtcm_bytes"], f"{name} cannot boot")


def _ring(mapping: Mapping, graph: Graph, core: Core) -> int:
    fields = (core.neurons.size, graph.nodes[core.node].receptors)
    bits = sum(math.ceil(math.log2(max(values, 2))) for values in fields)
    return 2 ** max(mapping.target.limits["ring_bits"] - bits, 0)


def check_synapses(mapping: Mapping, tables: RoutingTables, graph: Graph) -> None:
    cores, count = mapping.cores, len(mapping.cores)
    delay_core = np.full(count, -1)
    # Pairs of cores, as sender * count + receiver, between which packets are due.
    due = [np.zeros(0, np.int64)]
    for k, core in enumerate(cores):
        if core.role == "delay":
            delay_core[core.source] = k
            due.append(np.array([core.source * count + k]))
    shapes = [(c.slots, c.stages, c.neurons.size, _ring(mapping, graph, c)) for c in cores]
    slots, stages, sizes, ring = np.array(shapes, np.int64).reshape(-1, 4).T
    home = [homes(mapping, graph, node) for node in range(len(graph.nodes))]
    longest_row = np.zeros(count, np.int64)
    words: dict[str, Array] = {}
    modulated = {edge.post for edge in graph.edges if edge.modulates and edge.count}
    for edge in graph.edges:
        synapses = edge.synapses.gather()
        pre, receiver = synapses.pre.astype(np.int64), home[edge.post][synapses.post]
        stage = (synapses.delay.astype(np.int64) - 1) // slots[receiver]
        late = stage > 0
        delayer, fed = delay_core[home[edge.pre][pre[late]]], receiver[late]
        require(np.all(delayer >= 0), f"a source of {edge.label!r} has no delay core")
        require(
            np.all(stage[late] <= stages[delayer])
            and np.all((slots[delayer] == slots[fed]) & (slots[fed] == ring[fed])),
            f"a delay core does not give the delays of {edge.label!r}",
        )
        rows, lengths = np.unique((2 * pre + late) * count + receiver, return_counts=True)
        source, receiver = np.divmod(rows, count)
        sender = home[edge.pre][source // 2]
        sender = np.where(source % 2, delay_core[sender], sender)
        pairs, matrix = np.unique(sender * count + receiver, return_inverse=True)
        due.append(pairs)
        longest = np.zeros(pairs.size, np.int64)
        if edge.rule == "spinnaker_changer":
            lengths = 1 + lengths
        elif edge.plastic:
            halfwords = lengths * (2 if edge.post in modulated or "recurrent" in edge.rule else 1)
            traced = not edge.rule.endswith(("nearest_pair", "single", "changeable"))
            lengths = 1 + traced + -(-lengths // 2) + -(-halfwords // 2)
        np.maximum.at(longest, matrix, lengths + int(edge.modulates))
        sender, receiver = np.divmod(pairs, count)
        np.maximum.at(longest_row, receiver, longest)
        padded = sizes[sender] * np.maximum(stages[sender], 1) * (longest + 3)
        taken = np.bincount(receiver, padded, count)
        words[edge.label] = np.maximum(words.get(edge.label, 0), taken)
    total = sum(words.values(), np.zeros(count))
    helpers = _synapse_cores(mapping)
    for k, own in enumerate(helpers):
        holder = cores[own[0] if own else k]
        require_stated(holder, "words in a row", longest_row[k])
        require_stated(holder, "bytes of SDRAM", 4 * int(total[k]))
    learning = {edge.post for edge in graph.edges if edge.plastic and edge.count}
    due += [
        np.array([core.source * count + k])
        for k, core in enumerate(cores)
        if core.role == "synapse" and core.node in learning
    ]
    # The processors that take a core's packets, as the bits of a route.
    takers = np.array(
        [sum(1 << 6 + cores[j].processor for j in own or [k]) for k, own in enumerate(helpers)]
    )

    neighbours = mapping.machine.neighbours.tolist()
    seats = np.array([core.router for core in cores], np.int64)
    sender, receiver = np.divmod(np.unique(np.concatenate(due)), max(count, 1))
    bounds = np.searchsorted(sender, np.arange(count + 1))
    for k, core in enumerate(cores):
        hearing = receiver[bounds[k] : bounds[k + 1]]
        delivered = _flood(mapping, tables, neighbours, core)[seats[hearing]] & takers[hearing]
        require(delivered.all(), f"packets of {where(core)} miss a core that has their synapses")
        once = not np.any(delivered & delivered - 1)
        require(once, f"packets of {where(core)} reach two synapse cores of one neuron core")


def _flood(
    mapping: Mapping, tables: RoutingTables, neighbours: list[list[int]], core: Core
) -> Array:
    """The route that a core's packets take from each router, hop by hop: 0 where none comes."""
    name, colour_bits = where(core), mapping.target.limits["colour_bits"]
    last = core.key + (core.neurons.size * max(core.stages, 1) << colour_bits) - 1
    varying = np.uint32((1 << (core.key ^ last).bit_length()) - 1)
    routes = np.zeros(len(neighbours), np.int64)
    visited, waiting = set(), [(core.router, 0)]
    while waiting:
        router, route = waiting.pop()
        require(router not in visited, f"packets of {name} reach a chip twice")
        visited.add(router)
        own = slice(tables.start[router], tables.start[router + 1])
        masks = tables.mask[own]
        differing = ((masks & core.key) ^ tables.key[own]) & ~(varying & masks)
        matches = np.flatnonzero(differing == 0)
        if matches.size:
            require(not masks[matches[0]] & varying, f"an entry splits the keys of {name}")
            route = int(tables.route[own][matches[0]])
        routes[router] = route
        for link, ahead in enumerate(neighbours[router]):
            if route >> link & 1:
                require(ahead >= 0, f"packets of {name} leave the machine")
                waiting.append((ahead, 1 << link))
    return routes


def check_equivalent(
    ids: Array, routes: Array, straight: Array, table: tuple[Array, Array, Array]
) -> None:
    """A shortened routing table must treat every packet that reaches it as the long one did.

    The packets of `ids` need `routes`, which those that go `straight` get by matching nothing.
    Each entry of the table has an id, the low bits that it ignores, and a route. The first wins.
    """
    taken = np.where(straight, routes, -1)
    for first, ignored, route in reversed([*zip(*table, strict=True)]):
        taken[ids >> ignored << ignored == first] = route
    require(np.array_equal(taken, routes), "a shortened routing table sends a packet elsewhere")
