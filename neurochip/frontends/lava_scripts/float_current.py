"""The current u of a floating-point LIF, which a `DiscreteLIF` does not show."""

import numpy as np
from scipy import sparse

from neurochip.engines.session import Session
from neurochip.frontends.lava_scripts.graph import Process
from neurochip.support.arrays import Array


class FloatCurrent:
    """The host filters what it sends itself, and injects that.

    The share of the synapses is worked out from the chip's spikes when it is asked for.
    """

    def __init__(self, node: Process) -> None:
        self._node, self._step, self._fed = node, 0, False
        self.of_host = node.get("u").astype(float)
        self._of_synapses = np.zeros(self.of_host.size)
        # The neuron, the step and the amount of what is still on its way.
        self._coming = np.empty((3, 0))

    @property
    def is_used(self) -> bool:
        self._fed |= bool(self.of_host.any())
        return self._fed

    def filtered(self, rows: Array | None, steps: int) -> Array:
        self._fed = self.is_used or rows is not None
        kept, out = 1 - self._node.get("du"), np.empty((steps, self.of_host.size))
        for k in range(steps):
            out[k] = self.of_host = self.of_host * kept + (0 if rows is None else rows[k])
        return out

    def whole(self, session: Session) -> Array:
        self.catch_up(session)
        return self.of_host + self._of_synapses

    def catch_up(self, session: Session) -> None:
        """Take in the spikes since the last call, with the weights that they were sent through."""
        if (now := session.step) == self._step:
            return
        network, recording, size = session.network, session.recording(), self.of_host.size
        coming = [self._coming]
        for projection in (x for x in network.projections if x.post == self._node.label):
            own, spikes = projection.synapses.gather(), recording.spikes(projection.pre)
            new, senders = spikes.steps >= self._step, network.population(projection.pre).size
            places = spikes.neurons[new], spikes.steps[new] - self._step
            fired = sparse.csr_array((np.ones(new.sum()), places), (senders, now - self._step))
            for delay in np.unique(own.delay):
                these = own.delay == delay
                ends = own.post[these], own.pre[these]
                sums = (
                    sparse.csr_array((own.weight[these], ends), (size, senders)) @ fired
                ).tocoo()
                coming.append(np.array([sums.row, sums.col + self._step + delay, sums.data]))
        arrivals = np.hstack(coming)
        neurons, steps, amounts = arrivals[:, arrivals[1] < now]
        neurons, kept = neurons.astype(int), np.broadcast_to(1 - self._node.get("du"), size)
        self._of_synapses *= kept ** (now - self._step)
        self._of_synapses += np.bincount(
            neurons, amounts * kept[neurons] ** (now - 1 - steps), size
        )
        self._coming, self._step = arrivals[:, arrivals[1] >= now], now
