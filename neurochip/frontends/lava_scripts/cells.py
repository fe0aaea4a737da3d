"""The cell that stands for each of Lava's stock models of neurons."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from neurochip.frontends.lava_scripts.graph import Process
from neurochip.model import lava_cells
from neurochip.model.cells import Cell, DiscreteLIF, LoihiLIF
from neurochip.support.arrays import Values


def _values(model: Any, *names: str) -> dict[str, Values]:
    rows = {name: np.ravel(getattr(model, name)).astype(float) for name in names}
    return {name: float(x[0]) if (x == x[0]).all() else x for name, x in rows.items()}


def _float_lif(model: Any) -> Cell:
    own = _values(model, "du", "dv", "vth", "bias_mant")
    return DiscreteLIF(du=own["du"], dv=own["dv"], v_thresh=own["vth"], i_offset=own["bias_mant"])


def _lif(model: Any) -> Cell:
    own = _values(model, "du", "dv", "vth", "bias_mant", "bias_exp")
    if model.isthrscaled:
        # Lava reads the threshold in its first step only.
        own["vth"] = _values(model, "effective_vth")["effective_vth"] / 2**model.vth_shift
    own["bias_mant"] = own["bias_mant"] // 2 ** np.maximum(-own["bias_exp"], 0)
    own["bias_exp"] = np.maximum(own["bias_exp"], 0)
    if hasattr(model, "reset_interval"):
        own |= _values(model, "reset_interval", "reset_offset")
    return lava_cells.LIFReset(**own)


def _sigma_delta(model: Any) -> Cell:
    own = _values(model, "vth", "cum_error", "state_exp", "bias")
    return lava_cells.SigmaDelta(**own, rectifies=model.act_mode.name == "RELU")


def _taking(kind: Any, *names: str, **fixed: int) -> Callable[[Any], Cell]:
    return lambda model: kind(**_values(model, *names), **fixed)


class NeuronKind(NamedTuple):
    """`ports` are those of the first and the second receptors."""

    cell: Callable[[Any], Cell]
    ports: tuple[str, ...] = ("a_in",)


_RESONANCE = "cos_decay", "sin_decay", "decay_bits", "state_exp", "vth"
_COMPLEX = "a_real_in", "a_imag_in"
NEURONS = {
    "PyLifModelFloat": NeuronKind(_float_lif),
    "PyLifModelBitAcc": NeuronKind(_lif),
    "PyLifResetModelBitAcc": NeuronKind(_lif),
    "PySigmaModelFixed": NeuronKind(_taking(lava_cells.Sigma)),
    "PyDeltaModelFixed": NeuronKind(
        _taking(lava_cells.Delta, "vth", "cum_error", "spike_exp", "state_exp")
    ),
    "PySigmaDeltaModelFixed": NeuronKind(_sigma_delta),
    "PyGradedVecModelFixed": NeuronKind(_taking(lava_cells.GradedVec, "vth")),
    "PyGradedReluVecModelFixed": NeuronKind(_taking(lava_cells.GradedVec, "vth", rectifies=1)),
    "PyProdNeuronModelFixed": NeuronKind(
        _taking(lava_cells.GradedProduct, "vth", "exp"), ("a_in1", "a_in2")
    ),
    "PyRFModelFixed": NeuronKind(_taking(lava_cells.Resonator, *_RESONANCE), _COMPLEX),
    "PyRF_IZModelFixed": NeuronKind(_taking(lava_cells.Resonator, *_RESONANCE, resets=1), _COMPLEX),
    "PyRFZeroModelFixed": NeuronKind(
        _taking(lava_cells.GradedResonator, "lct", "lst", "uth"), ("u_in", "v_in")
    ),
}


def cell_of(node: Process, fed: bool = False) -> Cell:
    """`fed` says that the host sends straight to its port, which a `LoihiLIF` cannot take."""
    cell = NEURONS[node.stock].cell(node.model)
    if node.stock != "PyLifModelBitAcc" or fed:
        return cell
    own = {name: getattr(cell, name) for name in ("du", "dv", "vth", "bias_mant", "bias_exp")}
    return cell if LoihiLIF(**own).fault(node.size("s_out")) else LoihiLIF(**own)


def is_float(node: Process) -> bool:
    return node.stock.endswith("Float")


def is_graded(cell: Cell) -> bool:
    return "out" in cell.variables
