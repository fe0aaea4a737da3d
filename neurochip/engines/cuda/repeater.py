"""The samples of a batch side by side, each in a thread block of its own."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from neurochip.engines.cpu.repeater import Answers, Repeater
from neurochip.engines.cuda.resident import DeviceTables, Launch
from neurochip.engines.cuda.simulation import DeviceStepLoop
from neurochip.support.arrays import Array


class DeviceRepeater(Repeater):
    @property
    def _loop(self) -> DeviceStepLoop:
        assert isinstance(self._simulation.loop, DeviceStepLoop)
        return self._simulation.loop

    @cached_property
    def _resident(self) -> DeviceTables:
        output = self._task.output
        answering = [output.label] if output.variable == "spikes" else []
        return self._loop.resident(self._mask([*self._task.logged, *answering]), False)

    def run(self, spikes: Array, drives: Sequence[Array]) -> Answers:
        task, spans, loop = self._task, self._spans, self._loop
        _, length, channels = spikes.shape
        steps, opens = length + task.latency, int(task.output.latency)
        if drives:
            takers = np.r_[tuple(spans[label] for label in task.driven)]
            given = np.concatenate(drives, axis=2).astype(np.int32)
        else:
            takers = spans[task.entry].start + np.arange(channels)
            narrow = spikes.dtype.itemsize == 1
            given = spikes.view(np.uint8) if narrow else spikes.astype(np.int32, copy=False)
        sources = {label: own.copy() for label, own in loop.sources.items()}
        posts = loop.posts(loop.listed.since(0), self._pokes_until(steps), sources, 0, steps)
        # A probe reads at the start of a step, so the last sample takes one step more.
        stop = steps + (task.output.variable != "spikes")
        memory, log = self._resident.run(Launch(0, stop, steps, posts, takers, given))
        counts = loop.count(memory)
        if task.output.variable != "spikes":
            course = self._resident.device.get(memory.samples)
            output = self._voltages(course[:, opens + 1 : opens + 1 + length])
        else:
            own = self._rows_of(log, task.output.label)
            own = own[(own[:, 1] >= opens) & (own[:, 1] < opens + length)]
            output = np.zeros_like(counts[:, spans[task.output.label]], np.int32)
            np.add.at(output, (own[:, 0], own[:, 2]), own[:, 3])
        return Answers(
            output,
            {label: counts[:, spans[label]].astype(np.int32) for label in task.counted},
            self._logged_spikes(log),
        )
