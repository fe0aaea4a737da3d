"""The firmware's weights that other spikes change.

A neuron lists its last 16 changes, each under the number of the row that it is for. When that row's
source fires, the row's first synapse onto the neuron takes them.
"""

from typing import Any

from numpy import int8, int64, uint8, uint32, uint64

from neurochip.chips.spinnaker.traces import TraceNumbers
from neurochip.compiler.neuron_kernel import Int, scalar, typed
from neurochip.compiler.synapse_kernel import Link, SynapseKernel, send
from neurochip.support.arrays import Array, require_within

CHANGES = 16


def _check_state(synapses: Array, pres: Array, posts: Array) -> None:
    require_within("length of a list of changes", posts["count"], 0, CHANGES)


def _kernel(name: str, numbers: TraceNumbers, act: Any, constants: dict[str, Any]) -> SynapseKernel:
    """`act(link, synapse, its neuron's list, its row's number)` is for each spike."""

    @scalar
    def update(link: Link) -> None:
        for spike in link.pre_spikes:
            row = int64(link.constant.projection) << 31 | int64(spike.neuron)
            for _ in range(spike.count):
                for at in range(link.rows[spike.neuron], link.rows[spike.neuron + 1]):
                    synapse = link.synapses[uint64(at)]
                    act(link, synapse, link.posts[uint64(synapse.post)], row)

    return SynapseKernel(
        f"spinnaker_{name}{numbers.suffix}",
        update,
        synapse={"weight": numbers.stored},
        constants={"projection": uint32, **constants},
        post={"rows": (int64, CHANGES), "changes": (numbers.wide, CHANGES), "count": uint8},
        check_state=_check_state,
        joint=True,
    )


def changer(numbers: TraceNumbers) -> SynapseKernel:
    wide = numbers.wide

    @scalar
    def act(link: Link, synapse: Any, post: Any, row: Int) -> None:
        if post.count == CHANGES:
            for k in range(1, CHANGES):
                post.rows[k - 1], post.changes[k - 1] = post.rows[k], post.changes[k]
            post.count -= 1
        post.rows[post.count] = row
        post.changes[post.count] = link.constant.sign * wide(synapse.weight)
        post.count += 1

    return _kernel("changer", numbers, act, {"sign": int8})


def changeable(numbers: TraceNumbers) -> SynapseKernel:
    wide = numbers.wide

    @scalar
    def act(link: Link, synapse: Any, post: Any, row: Int) -> None:
        rule, k = link.constant, 0
        while k < post.count:
            if post.rows[k] != row:
                k += 1
                continue
            synapse.weight = min(
                max(wide(synapse.weight) + post.changes[k], rule.w_min), rule.w_max
            )
            # The last takes its place, so changes are not always made in their order.
            post.count -= 1
            post.rows[k], post.changes[k] = post.rows[post.count], post.changes[post.count]
        send(link, synapse, synapse.weight)

    return _kernel("changeable", numbers, act, typed(wide, "w_min w_max"))
