"""Lava's further cells for Loihi 2, given by their integers, which the quantizer leaves alone.

`a` is a step's summed weights, each times the value of its spike, plus the `Current`s into the
neuron, which stand for what the host sends straight to the cell's port. A cell with the variable
`out` sends graded spikes: it fires in each step in which `out` is not 0, with that value.
"""

from dataclasses import dataclass
from typing import ClassVar

from neurochip.model.cells import Cell, Receptor
from neurochip.model.parameters import parameter
from neurochip.support.arrays import Values

_MOST = 2**31 - 1
_ONE_PORT = Receptor("excitatory", 1), Receptor("inhibitory", -1)
_TWO_PORTS = (*_ONE_PORT, Receptor("second excitatory", 1), Receptor("second inhibitory", -1))


def _whole(default: int, least: int = -_MOST, most: int = _MOST) -> Values:
    return parameter(default, "", least=least, most=most, whole=True)


@dataclass(frozen=True, eq=False)
class LavaCell(Cell):
    receptors: ClassVar[tuple[Receptor, ...]] = _ONE_PORT

    def resting_state(self) -> dict[str, Values]:
        return {name: 0.0 for name in self.variables if name != "out"}


@dataclass(frozen=True, eq=False, kw_only=True)
class LIFReset(LavaCell):
    """A `LoihiLIF` whose u and v go back to 0 at regular times.

    Attributes:
        du: As for `LoihiLIF`, like `dv`, `vth`, `bias_mant` and `bias_exp`.
        reset_interval: The steps between two resets, or 0 for none.
        reset_offset: Step k, counted from 1, starts with a reset if it leaves this remainder.
    """

    variables: ClassVar = {"v": "", "u": ""}

    du: Values = _whole(4095, 0, 4095)
    dv: Values = _whole(0, 0, 4096)
    vth: Values = _whole(10, 0, 131071)
    bias_mant: Values = _whole(0, -32768, 32767)
    bias_exp: Values = _whole(0, 0, 15)
    reset_interval: Values = _whole(0, 0)
    reset_offset: Values = _whole(0, 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class GradedVec(LavaCell):
    """It sends its input on, if that is beyond a threshold.

    Attributes:
        vth: The threshold, which the magnitude of `a` has to exceed.
        rectifies: 1 if it sends only positive values, as Lava's `GradedReluVec` does.
    """

    variables: ClassVar = {"out": ""}

    vth: Values = _whole(0)
    rectifies: Values = _whole(0, 0, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class GradedProduct(LavaCell):
    """Lava's `ProdNeuron`. It sends `a` times the input of its second receptors, over 2^exp.

    Attributes:
        vth: The threshold, which the magnitude of that product has to exceed.
        exp: The bits by which the product is shifted down.
    """

    receptors = _TWO_PORTS
    variables: ClassVar = {"out": ""}

    vth: Values = _whole(0)
    exp: Values = _whole(0, 0, 31)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sigma(LavaCell):
    """It adds up its input in `sigma`, and sends that."""

    variables: ClassVar = {"sigma": "", "out": ""}


@dataclass(frozen=True, eq=False, kw_only=True)
class Delta(LavaCell):
    """It sends the changes of its activation `act`, which is `a` times 2^(spike_exp + state_exp).

    A change below the threshold waits in `residue`.

    Attributes:
        vth: The least change that is sent, in the units of `act`.
        cum_error: 1 if the threshold applies to `error`, the sum of the changes that have waited.
        spike_exp: The fraction bits of a spike's value.
        state_exp: The further fraction bits of the state, which a spike drops.
    """

    variables: ClassVar = {"act": "", "residue": "", "error": "", "out": ""}

    vth: Values = _whole(1)
    cum_error: Values = _whole(0, 0, 1)
    spike_exp: Values = _whole(0, 0, 15)
    state_exp: Values = _whole(0, 0, 15)


@dataclass(frozen=True, eq=False, kw_only=True)
class SigmaDelta(LavaCell):
    """It adds up its input in `sigma`, and sends the changes of `act`, as `Delta` does.

    Attributes:
        vth: As for `Delta`, like `cum_error` and `state_exp`.
        bias: `act` is `sigma` plus this.
        rectifies: 1 if `act` stops at 0.
    """

    variables: ClassVar = {"sigma": "", **Delta.variables}

    vth: Values = _whole(1)
    cum_error: Values = _whole(0, 0, 1)
    state_exp: Values = _whole(0, 0, 15)
    bias: Values = _whole(0)
    rectifies: Values = _whole(1, 0, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Resonator(LavaCell):
    """Lava's resonate-and-fire cells. Each step turns and shrinks the state `real` + i `imag`.

    The first receptors add to `real` and the second to `imag`, times 2^state_exp. `RF` fires when
    the state crosses the real axis from below, at `vth` or more.

    Attributes:
        cos_decay: The real part of the step's factor, times 2^decay_bits.
        sin_decay: Its imaginary part, likewise.
        decay_bits: The fraction bits of both.
        state_exp: The fraction bits of the state.
        vth: The threshold, in the units of the state.
        resets: 1 for `RF_IZ`, which fires when `imag` reaches `vth`, and falls just below it.
    """

    receptors = _TWO_PORTS
    variables: ClassVar = {"real": "", "imag": ""}

    cos_decay: Values = _whole(0)
    sin_decay: Values = _whole(0)
    decay_bits: Values = _whole(12, 0, 30)
    state_exp: Values = _whole(0, 0, 15)
    vth: Values = _whole(1)
    resets: Values = _whole(0, 0, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class GradedResonator(LavaCell):
    """Lava's `RFZero`. It sends u when the state u + i v crosses the real axis from below.

    Attributes:
        lct: The real part of a step's factor, times 2^15.
        lst: Its imaginary part, likewise.
        uth: The threshold, which u has to exceed.
    """

    receptors = _TWO_PORTS
    variables: ClassVar = {"u": "", "v": "", "out": ""}

    lct: Values = _whole(0, -32768, 32768)
    lst: Values = _whole(0, -32768, 32768)
    uth: Values = _whole(1)


def takes_current(cell: Cell) -> bool:
    return "i_offset" in cell.parameters or isinstance(cell, LavaCell)
