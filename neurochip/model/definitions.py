"""The cells that chips have built in, as equations.

The engine brian2 runs these. A chip runs a kernel of its own, which the tests compare with them.
Their texts use no other units than those of plain numbers, so they hold in those as well as in SI.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from neurochip.model import cells, trained_cells
from neurochip.model.equations import Equations, Regularly
from neurochip.support.arrays import GRID_TOLERANCE

# The arguments of `Equations`, which are parsed only when a cell's definition is asked for.
Texts = Mapping[str, Any]
_ARRIVED = {"excitatory": "arrived", "inhibitory": "-arrived"}


def _each_step(*statements: str) -> tuple[Regularly, ...]:
    return (Regularly("\n".join(statements), when="before_thresholds"),)


def _synaptic(name: str, alpha: bool = False) -> Texts:
    """The equations of `name`_exc and `name`_inh, and what each receptor's weights are added to."""
    unit = "amp" if name == "isyn" else "siemens"
    lines, receptors = ["isyn = isyn_exc + isyn_inh : amp"] * (name == "isyn"), {}
    for receptor, tau in (("excitatory", "tau_syn_E"), ("inhibitory", "tau_syn_I")):
        value, rise = f"{name}_{receptor[:3]}", f"rise_{receptor[:3]}"
        lines.append(f"d{value}/dt = ({f'e * {rise}' * alpha} - {value}) / {tau} : {unit}")
        lines += [f"d{rise}/dt = -{rise} / {tau} : {unit}"] * alpha
        receptors[receptor] = rise if alpha else value
    return {"model": "\n".join(lines), "receptors": receptors}


def leaky(current: str, inputs: Texts, more: str = "", **changes: Any) -> Texts:
    membrane = f"(v_rest - v) / tau_m + ({current} + i_offset) / cm"
    return {
        **inputs,
        "model": f"dv/dt = {membrane} : volt (unless refractory)\n{inputs['model']}\n{more}",
        "threshold": "v >= v_thresh",
        "reset": "v = v_reset",
        # The cell fires at the end of a step, and equations count from its start.
        "refractory": f"(ceil(tau_refrac / dt - {GRID_TOLERANCE}) + 1) * dt",
        "method": "exact",
        **changes,
    }


def quadratic(drive: str, inputs: Texts) -> Texts:
    """Past the peak, where v would run to infinity, the cell waits for the end of the step."""
    model = f"""
        cut = clip(v, -inf * mV, 30 * mV) : volt
        dv/dt = (0.04 * cut**2 / mV + 5 * cut + 140 * mV) / ms - u + {drive} : volt
        du/dt = int(v < 30 * mV) * a * (b * cut - u) : volt/second
        {inputs["model"]}
    """
    firing = {"threshold": "v >= 30 * mV", "reset": "v = c\nu += d"}
    return {**inputs, **firing, "model": model, "method": "rk4"}


def _discrete(*statements: str, more: str = "", **changes: Any) -> Texts:
    return {
        "model": f"v : 1\nu : 1\narrived : 1\n{more}",
        "regularly": _each_step(*statements, "arrived = 0"),
        "threshold": "v > v_thresh",
        "receptors": _ARRIVED,
        **changes,
    }


CONDUCTED = "gsyn_exc * (e_rev_E - v) + gsyn_inh * (e_rev_I - v)"
CALCIUM = {"more": "di_ca2/dt = -i_ca2 / tau_ca2 : amp", "reset": "v = v_reset\ni_ca2 += i_alpha"}
_JUMPS = {
    "model": "arrived_exc : volt\narrived_inh : volt\nisyn_exc : amp\nisyn_inh : amp",
    "receptors": {"excitatory": "arrived_exc", "inhibitory": "arrived_inh"},
    "regularly": _each_step(
        "v += arrived_exc + arrived_inh",
        "per_jump = cm / tau_m / -expm1(-dt / tau_m)",
        "isyn_exc = per_jump * arrived_exc\nisyn_inh = per_jump * arrived_inh",
        "arrived_exc = 0\narrived_inh = 0",
    ),
}
_INTEGRATE = "u = (1 - du) * u + arrived\nv = (1 - dv) * v + u + i_offset"
_WAS_ABOVE = "earlier = int(v > v_thresh)"

DEFINITIONS: Mapping[type[cells.Cell], Texts] = {
    cells.CurrExp: leaky("isyn", _synaptic("isyn")),
    cells.CurrAlpha: leaky("isyn", _synaptic("isyn", alpha=True)),
    cells.CondExp: leaky(CONDUCTED, _synaptic("gsyn"), method="rk4"),
    cells.CondAlpha: leaky(CONDUCTED, _synaptic("gsyn", alpha=True), method="rk4"),
    cells.AdaptiveCurrExp: leaky("isyn - i_ca2", _synaptic("isyn"), **CALCIUM),
    cells.CurrDelta: leaky("0", _JUMPS),
    cells.Izhikevich: quadratic(
        "1000 * i_offset / nF",
        {
            "model": "arrived : volt",
            "receptors": _ARRIVED,
            "regularly": _each_step("v += int(v < 30 * mV) * arrived", "arrived = 0"),
        },
    ),
    cells.IzhikevichExp: quadratic("(isyn + i_offset) / nF", _synaptic("isyn")),
    cells.ATRLIF: _discrete(
        "u = (1 - delta_i) * u + arrived",
        "v = (1 - delta_v) * v + u + bias",
        "theta = (1 - delta_theta) * (theta - theta_0) + theta_0",
        "r = (1 - delta_r) * r",
        more="theta : 1\nr : 1",
        threshold="v - r >= theta",
        reset="r += 2 * theta\ntheta += theta_step",
    ),
    cells.DiscreteLIF: _discrete(_INTEGRATE, reset="v = v_reset"),
    cells.SubtractingLIF: _discrete(_INTEGRATE, reset="v -= gap"),
    trained_cells.DelayedSubtractingLIF: _discrete(_WAS_ABOVE, _INTEGRATE, "v -= earlier * gap"),
    trained_cells.DelayedResetLIF: _discrete(
        _WAS_ABOVE, _INTEGRATE, "v = earlier * v_reset + (1 - earlier) * v"
    ),
    trained_cells.DoublingLIF: _discrete(
        _WAS_ABOVE,
        _INTEGRATE,
        more="earlier : 1",
        threshold="v - earlier * gap > v_thresh",
        reset="v -= gap",
    ),
    trained_cells.NonResettingLIF: _discrete(_INTEGRATE),
    trained_cells.MultiSpikeLIF: _discrete(
        _INTEGRATE,
        more="fired = clip(floor((v - v_reset) / gap), 1, max_spikes) : 1",
        threshold="v >= v_thresh",
        spikes="fired",
        reset="v = subtracts * (v - fired * gap) + (1 - subtracts) * v_reset",
    ),
    cells.LoihiLIF: _discrete(
        "u = u * (4095 - du) / 4096 + 64 * arrived",
        "v = int(not_refractory) * (v * (4096 - dv) / 4096 + u + bias_mant * 2**bias_exp)",
        threshold="v > 64 * vth",
        reset="v = 0",
        refractory="refractory * dt",
    ),
}


def definition(cell: cells.Cell) -> Equations:
    """The equations of a `cell` of `DEFINITIONS`, with its parameters and its resting state."""
    units = {x.name: x.metadata["unit"] for x in fields(cell) if x.metadata}
    units = {k: {"": "1", "steps": "1", "/ms": "1/ms"}.get(x, x) for k, x in units.items()}
    gap = {"gap": cell.gap} if isinstance(cell, cells.DiscreteLIF) else {}
    return Equations(
        **DEFINITIONS[type(cell)],
        parameters=cell.parameters | gap,
        units=units,
        initial=cell.resting_state(),
    )
