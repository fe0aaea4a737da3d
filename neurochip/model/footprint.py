"""The least memory and disk that a network takes, found without making a synapse."""

from collections.abc import Sequence

from neurochip.model.network import Epoch, Network
from neurochip.model.rates import Rate
from neurochip.support.memory import NEURON_BYTES, require_disk, require_memory
from neurochip.support.mpi import world

_STATIC_BYTES, _CHANGING_BYTES = 4, 48
# A projection's statistics have four numbers for each neuron that it ends on.
_TARGET_BYTES = 32


def require_room_to_compile(network: Network) -> None:
    neurons = sum(int(part.size) for part in network.populations)
    needed = neurons * NEURON_BYTES
    needed += sum(int(network.population(x.post).size) for x in network.projections) * _TARGET_BYTES
    what, remedy = f"the model {network.name!r}", "Use fewer neurons."
    require_memory(needed, what, f"Its {neurons:,} neurons", remedy)
    counts = {part: part.synapses.most_synapses for part in network.projections}
    sizes = {x: n * (_CHANGING_BYTES if x.dynamics else _STATIC_BYTES) for x, n in counts.items()}
    if sizes:
        largest = max(sizes, key=sizes.__getitem__)
        remedy = f"Use fewer synapses, starting with the {counts[largest]:,} of {largest}."
        why = f"Its {neurons:,} neurons and {sum(counts.values()):,} synapses"
        require_memory(needed + sum(sizes.values()) / world().size, what, why, remedy)


def require_room_to_record(epochs: Sequence[Epoch], width: int, spooled: bool = True) -> None:
    """At `width` bytes a sample. Sampled weights stay in memory."""
    require_room_for_traces(epochs, width, spooled)
    weights = sum(
        part.synapses.most_synapses * (epoch.steps // int(part.sample_every))
        for epoch in epochs
        for part in epoch.network.projections
        if part.sample_every
    )
    remedy = "Sample the weights less often, or run for less long."
    require_memory(weights * width, "the recording", f"Its {weights:,} weights", remedy)


def require_room_for_traces(epochs: Sequence[Epoch], width: int, spooled: bool = True) -> None:
    """Those of cells go to disk if they are `spooled`. Those of rate units stay in memory."""
    stored = held = 0
    for epoch in epochs:
        for part in epoch.network.populations:
            rows = int(epoch.steps) // int(part.sample_every)
            samples = rows * sum(x.size for name, x in part.record.items() if name != "spikes")
            if spooled and not isinstance(part.cell, Rate):
                stored += samples
            else:
                held += samples
    remedy = (
        "Record fewer neurons, sample less often (sample_every), or set TMPDIR to a larger disk."
    )
    require_disk(stored * width, "the recording", f"Its {stored:,} samples", remedy)
    require_room_for_samples(held)


def require_room_for_samples(count: int, what: str = "the recording") -> None:
    """For samples that are kept in memory, in float64."""
    remedy = "Record less, sample less often, or run for less long."
    require_memory(8 * count, what, f"Its {count:,} samples", remedy)
