"""What the host loads for each part of a neuron, and the constants that the core derives."""

from dataclasses import fields

import numpy as np

from neurochip.chips.spinnaker.arithmetic import CONDUCTANCE_BITS
from neurochip.chips.spinnaker.chances import FULL_CORE, LARGEST_FACTOR, UNSIGNED_ONE
from neurochip.chips.spinnaker.fixed_point import (
    LARGEST,
    ONE,
    divide,
    exp_of_minus,
    fix,
    kept_by,
    nearest_time_constant,
)
from neurochip.chips.spinnaker.units import PLAIN, Units
from neurochip.compiler.losses import Ledger, refractory_steps
from neurochip.model.cells import Cell
from neurochip.model.parts import Population
from neurochip.support.arrays import Array, Values

SYNAPSES = {"exc": "tau_syn_E", "inh": "tau_syn_I"}
_THREE_SYNAPSES = {"exc1": "tau_syn_E", "exc2": "tau_syn_E2", "inh": "tau_syn_I"}
_OWN_SCALES = "Leave the scales to the compiler."
_RESCALE = "Rescale the model's units."
# A charge that is off by no more than the step's own rounding is left alone.
_SLIGHT = 1e-4


def synapses_of(cell: Cell) -> dict[str, str]:
    """For each receptor, the kernels' name for it, and that of its time constant, if any."""
    return _THREE_SYNAPSES if len(cell.receptors) == 3 else SYNAPSES


def conducts(cell: Cell) -> bool:
    return "e_rev_E" in cell.parameters


def takes_charges(cell: Cell) -> bool:
    """Whether its input is a charge that flows for one step."""
    return "v_rest" in cell.parameters and "tau_syn_E" not in cell.parameters


class Registers:
    """Each public method loads one part. With `vendor`, nothing is adjusted or converted.

    With `nearest`, a time constant is replaced by that which gives the nearest decay, and with
    `keeps_charge` the weights make up for what the rounded decay of a synapse does to its charge.
    `worth` is the model weight that a loaded weight of 1 stands for, on each receptor.
    """

    def __init__(
        self,
        population: Population,
        dt: float,
        vendor: bool,
        units: Units = PLAIN,
        *,
        nearest: bool = False,
        keeps_charge: bool = False,
    ) -> None:
        self.given, self.dt, self.vendor = population.cell.parameters, dt, vendor
        self.units, self._nearest, self._keeps_charge = units, nearest, keeps_charge
        self._factors = {
            item.name: units.factor(item.metadata.get("unit", ""))
            for item in fields(population.cell)
        }
        self.ledger, self._from_charges = Ledger(population), population.hints.from_charges
        step = self.ledger.clipped("The time step (ms)", dt, 1 / ONE, LARGEST, "Change the step.")
        self.step = fix(step)
        # The core divides by times and into them, and no quotient may pass 32 bits.
        self._shortest = max(dt / 65535, 1 / ONE)
        self._longest = min(65535 * int(self.step) / ONE, LARGEST)
        self.loaded: dict[str, Array] = {}
        self.constants: dict[str, Values] = {}
        # State that the model does not give.
        self.initial: dict[str, Values] = {}
        self._size = population.size
        self._synapses = synapses_of(population.cell)
        self.worth: dict[str, Values] = dict.fromkeys(self._synapses, 1 / units.factor("nA"))

    def within(self, name: str, values: Values, least: Values, most: Values) -> Array:
        return self.ledger.clipped(name, values, least, most, _RESCALE)

    def _load(
        self, name: str, least: Values = -LARGEST, most: Values = LARGEST, times: Values = 1.0
    ) -> Array:
        """The limits are in the core's units. The parameter is first multiplied by `times`."""
        factor = self._factors[name] * times
        inside = self.within(name, self.given[name], least / factor, most / factor)
        self.loaded[name] = fix(inside * factor)
        return self.loaded[name]

    def _lost(self, name: str) -> Array:
        """The share that the model loses in a step, under the time constant of this name."""
        return -np.expm1(-self.dt / self.given[name])

    def _for_nearest_decay(self, name: str, tau: Array, dropped_bits: int) -> Array:
        """`tau`, or another where the firmware's floors take its decay past the nearest."""
        lost = self._lost(name)
        other = nearest_time_constant(lost, self.step, dropped_bits)
        errors = [np.abs(1 - kept_by(x, self.step, dropped_bits) - lost) for x in (tau, other)]
        better = (errors[1] < errors[0]) & (errors[0] > _SLIGHT * lost)
        return np.where(better & (other <= fix(self._longest)), other, tau)

    def _copy(self, *names: str) -> None:
        self.constants |= {name: self._load(name) for name in names}

    def _short_decay(self, name: str) -> Array:
        """A decay with 15 fraction bits."""
        tau = self._load(name, self._shortest)
        if self._nearest:
            tau = self.loaded[name] = self._for_nearest_decay(name, tau, 17)
        kept = exp_of_minus(divide(self.step, tau)) >> 17
        self.ledger.decay(name, self._lost(name), 1 - kept / ONE)
        return kept

    def _defect(self, message: str, touched: Values, size: float) -> None:
        """A defect that is left in place with `vendor`, and avoided without."""
        if self.vendor:
            self.ledger.add("vendor-defect", message, touched, size, _OWN_SCALES, "warning")
        else:
            self.ledger.add("vendor-defect", message, touched, size)

    def leaky(self) -> None:
        self._copy("v_rest", "v_reset", "v_thresh")
        self.constants["leak"] = self._short_decay("tau_m")
        self._resist(self.loaded["v_rest"])

    def truncating(self) -> None:
        self._copy("v_reset", "v_thresh")
        self._load("tau_m", 1 / ONE)
        self._resist(0)
        message = "sPyNNaker writes parameters where the binary does not look for them"
        if not self.vendor:
            self._defect(f"{message}. The deployed script puts them right.", True, 1.0)
            return
        message += (
            ". So {count} take the step for their threshold, and the first half of a core's "
            "neurons take the thresholds for their first input."
        )
        self._defect(message, True, 1.0)
        levels = np.broadcast_to(self.loaded["v_thresh"], self._size)
        cores = np.split(levels, np.arange(FULL_CORE, self._size, FULL_CORE))
        first = np.hstack([np.pad(core, (0, core.size)) for core in cores])
        self.initial = {"first_exc": first[::2], "first_inh": first[1::2]}
        self.loaded["v_thresh"] = self.constants["v_thresh"] = self.step

    def _resist(self, v_rest: Values) -> None:
        """The rest of a membrane that has a resistance, once tau_m is loaded."""
        tau_m, given = self.loaded["tau_m"], self.given
        # The resistance stays, and with it the current at which the cell starts to fire.
        stretch = tau_m / np.maximum(fix(given["tau_m"]), 1) if self._nearest else 1.0
        cm = self._load("cm", np.ceil(tau_m / 65535) / ONE, times=stretch)
        resistance = divide(tau_m, cm)
        error = np.abs(resistance / ONE * given["cm"] * self._factors["cm"] / given["tau_m"] - 1)
        self.ledger.rounded("tau_m / cm", error, _RESCALE)
        least = np.maximum(-divide(2**31 + v_rest, np.maximum(resistance, 1)), -(2**31))
        most = np.minimum(divide(2**31 - 1 - v_rest, np.maximum(resistance, 1)), 2**31 - 1)
        self.constants |= {
            "resistance_whole": resistance // ONE,
            "resistance": resistance % ONE,
            "least_current": least,
            "current_span": most - least,
            "dead": self._refractory(),
        }

    def _refractory(self) -> Array:
        wanted = self.within("tau_refrac", self.given["tau_refrac"], 0, self._longest - self.dt)
        dead, as_given = refractory_steps(wanted, self.dt), fix(wanted)
        # The core rounds tau_refrac / step up. Whole fixed-point steps keep it from adding one.
        on_core = -(-divide(as_given, self.step) // ONE)
        if not self.vendor:
            self.loaded["tau_refrac"] = np.where(on_core == dead, as_given, dead * self.step)
            return dead
        self.loaded["tau_refrac"] = as_given
        most = float(np.abs(on_core - dead).max() * self.dt)
        message = f"Rounding moves the refractory period of {{count}} by up to {most:g} ms."
        self._defect(message, on_core != dead, most)
        return on_core

    def quadratic(self) -> None:
        self._copy("a", "b", "c", "d")
        self.constants["step"] = self.step
        wanted, rate = self.given["a"] * self.dt, (self.step * self.loaded["a"] >> 15) / ONE
        error = np.abs(rate - wanted) / np.where(wanted, np.abs(wanted), 1)
        self.ledger.rounded("a times the step", error, "Use a longer step.")

    def calcium(self) -> None:
        self.constants["decay_calcium"] = kept = self._short_decay("tau_ca2")
        ratio = (kept / ONE - 1) / np.expm1(-self.dt / self.given["tau_ca2"])
        self.constants["i_alpha"] = self._load("i_alpha", times=ratio if self._nearest else 1.0)

    def gating(self) -> None:
        self._copy("scaling_factor")

    def conducting(self) -> None:
        self._copy("e_rev_E", "e_rev_I")
        factor = self.units.factor("mV") * 2.0**-CONDUCTANCE_BITS
        self.worth = {receptor: worth * factor for receptor, worth in self.worth.items()}

    def _filter(self, receptor: str, tau: Array) -> tuple[Array, Array]:
        """Load a time constant. Returns the decay, and the gain before it wraps."""
        decay = exp_of_minus(divide(self.step, tau)) & 0xFFFFFFFF
        gain = divide(tau, self.step) * (0xFFFFFFFF - decay) >> 15
        self.loaded[self._synapses[receptor]] = tau
        derived = {"decay": decay, "high": gain >> 16 & 0xFFFF, "low": gain & 0xFFFF}
        self.constants |= {f"{name}_{receptor}": value for name, value in derived.items()}
        return decay, gain

    def exponential(self) -> None:
        """For some slow synapses the gain comes out at 1 or more and wraps to almost nothing.

        The shortest time constant that has the same decay does not wrap, or else the next such one.
        """
        for receptor, name in self._synapses.items():
            tau = given = self._load(name, self._shortest, self._longest)
            if self._keeps_charge:
                tau = self._for_nearest_decay(name, tau, 0)
            decay, gain = self._filter(receptor, tau)
            while (wraps := gain >= 2**32).any() and not self.vendor:
                shorter = divide(self.step, divide(self.step, tau) + 1) + 1
                tau = np.where(wraps, np.minimum(shorter, tau - 1), tau)
                decay, gain = self._filter(receptor, tau)
            message = f"For this {name} the firmware's gain wraps, and {{count}} lose that input."
            self._defect(message, wraps, 1.0)
            self.ledger.decay(name, self._lost(name), 1 - decay / 2**32)
            if self._keeps_charge:
                charge = gain / (2**32 - decay) * self.dt / (given / ONE)
                self.worth[receptor] *= np.where(np.abs(charge - 1) > _SLIGHT, charge, 1.0)
                continue
            change = float((1 - tau / given).max())
            message = (
                f"{name} is shortened by up to {change:.2%} for {{count}}, "
                "since the firmware's synaptic gain would wrap to almost zero."
            )
            self._defect(message, tau != given, change)

    def pulses(self) -> None:
        """Jumps of v, from exponential synapses so brief that nothing is left after one step."""
        for receptor in SYNAPSES:
            _, gain = self._filter(receptor, np.maximum(self.step * 2 // 21, 1))
            self.worth[receptor] = gain / 2**32 * self.step / ONE

    def delta(self) -> None:
        """The core takes a weight for a charge, which flows as a current for one step."""
        constants = self.constants
        constants["per_step"] = divide(ONE, self.step)
        resistance = constants["resistance_whole"] + constants["resistance"] / ONE
        jump = constants["per_step"] / ONE * resistance * (1 - constants["leak"] / ONE)
        jump, steps = jump / self.units.factor("mV"), self.given["tau_m"] / self.dt
        exact = -np.expm1(-1 / steps) * steps / self.given["cm"]
        self.worth = dict.fromkeys(SYNAPSES, self._converted("A spike moves v by", jump, exact))

    def one_step_currents(self) -> None:
        resistance = self.constants["resistance_whole"] + self.constants["resistance"] / ONE
        exact = self.given["tau_m"] / self.given["cm"]
        worth = self._converted("A spike moves v by", resistance, exact)
        self.worth = dict.fromkeys(SYNAPSES, worth)

    def alpha(self) -> None:
        """The core takes a weight for a charge, and keeps only the fraction of h / tau_syn^2."""
        for receptor, name in SYNAPSES.items():
            longest = min(np.sqrt(int(self.step)), 255)
            tau = given = self._load(name, np.sqrt(self._shortest) * 1.01, longest)
            while True:
                rise = divide(self.step, np.maximum(tau * tau >> 15, 1))
                poor = (rise >= ONE) & (rise % ONE < ONE // 16)
                if self.vendor or not poor.any():
                    break
                tau = tau + poor
            change = float((tau / given - 1).max())
            message = (
                f"{name} is lengthened by up to {change:.2%} for {{count}}, "
                "since the firmware's rate of rise would wrap to almost zero."
            )
            self._defect(message, tau != given, change)
            decay, _ = self._filter(receptor, tau)
            self.ledger.decay(name, self._lost(name), 1 - decay / 2**32)
            self.constants[f"rise_{receptor}"] = rise % ONE
            peak = rise % ONE / ONE * tau / self.step / np.e / self.units.factor("nA")
            if self._keeps_charge:
                # The charge goes with the square of the steps that the current lasts.
                peak = peak * (self._lost(name) / (1 - decay / 2**32)) ** 2
            effect, exact = f"With this {name} a current peaks at", 1 / (np.e * self.given[name])
            self.worth[receptor] = self._converted(effect, peak, exact)

    def _converted(self, effect: str, worth: Array, exact: Array) -> Values:
        """A unit of charge has the effect `worth` on the core, and `exact` without rounding."""
        if not self.vendor:
            return np.maximum(worth, 2.0**-40)
        assumed = exact if self._from_charges else 1.0
        worth = worth / assumed
        error = np.abs(worth - 1)
        message = f"{effect} {np.ravel(worth)[error.argmax()]:.3g} times the weight"
        message += " at worst, and is over 2% off for {count}."
        self._defect(message, error > 0.02, float(error.max()))
        return assumed

    def soft_threshold(self) -> None:
        """The firmware gives the hazard the wrong sign, unless the product that makes it wraps."""
        self.constants["per_mv"] = per_mv = divide(ONE, self._load("du_th", 1 / ONE))
        self.ledger.rounded("1 / du_th", np.abs(per_mv / ONE * self.given["du_th"] - 1), _RESCALE)
        if self.vendor:
            tau, step = self._load("tau_th", 1 / ONE), self.step
            message = (
                "The firmware's hazard has the wrong sign, so {count} fire for certain from "
                "several du_th below v_thresh."
            )
        else:
            tau_th = self.within("tau_th", self.given["tau_th"], self.dt / 4000, self.dt * ONE / 10)
            wanted = self.dt / 10 / tau_th * ONE
            tau, step = _wrapping_to(-np.rint(wanted).astype(np.int64))
            error = np.abs(np.rint(wanted) / wanted - 1)
            self.ledger.rounded("The hazard", error, "Use a longer step or a shorter tau_th.")
            message = (
                "The firmware's hazard has the wrong sign, so {count} get a tau_th and a step "
                "whose product wraps to the right one."
            )
        self._defect(message, True, 1.0)
        self.loaded |= {"tau_th": tau, "threshold_step": step}
        self.constants["hazard"] = (divide(ONE, tau) * (step // 10) >> 15).astype(np.int32)
        rate = 1000 / ONE / self.dt
        message = f"However low v is, and even while refractory, a cell fires at {rate:.2g} Hz."
        self.ledger.add("vendor-defect", message, size=rate)

    def fixed_chance(self) -> None:
        self.loaded["p_thresh"] = chance = self._unsigned("p_thresh", 1.0)
        self.constants["chance"] = chance * 0xFFFFFFFF >> 16
        self._note_pauses()

    def exp_sampler(self) -> None:
        """The firmware keeps only the fraction of 1 / tau."""
        tau = self._on_for("tau")
        if self.vendor:
            message = "The firmware keeps only the fraction of 1 / tau, so {count} fire too seldom."
            self._defect(message, tau <= UNSIGNED_ONE, 1.0)
        else:
            remedy = "Give a tau above 1 ms. Adding 1 mV to the bias makes up for twice the tau."
            self.ledger.clipped("tau", tau / UNSIGNED_ONE, 1.0001, np.inf, remedy)
        self.constants["factor"] = factor = 2**32 // np.maximum(tau, 1) % UNSIGNED_ONE
        error = np.abs(factor / UNSIGNED_ONE * self.given["tau"] - 1) * (tau > UNSIGNED_ONE)
        self.ledger.rounded("1 / tau", error, "Give a shorter tau.")
        self._sampler()

    def summing_sampler(self) -> None:
        self._on_for("tau_refrac")
        remedy = "Halve tau, and add 1 mV to v_reset and to the initial v."
        factor = self._unsigned("tau", 2**15 - 1 if self.vendor else 1, remedy)
        message = "With a tau above 1.04, the firmware lets {count} fire however low v is."
        self._defect(message, factor > LARGEST_FACTOR, 1.0)
        self.loaded["tau"] = self.constants["factor"] = factor
        self._sampler()
        self._copy("v_reset")

    def sigmoid_sampler(self) -> None:
        self._on_for("tau_refrac")
        self._sampler()
        self._copy("alpha")
        self.constants["bias"] = -self.loaded["bias"]

    def _sampler(self) -> None:
        self._copy("bias")
        self.constants["v_reset"] = 0
        self._note_pauses(", and drops the next step's input")

    def _unsigned(self, name: str, most: float, remedy: str = _RESCALE) -> Array:
        wanted = self.ledger.clipped(name, self.given[name], 0, most, remedy) * UNSIGNED_ONE
        held = np.rint(wanted).astype(np.int64)
        self.ledger.rounded(name, np.abs(held - wanted) / np.where(wanted, wanted, 1), _RESCALE)
        return held

    def _on_for(self, name: str) -> Array:
        """Load the time for which a sampler fires. The core's count wraps if that is 0."""
        step = max(round(self.dt * UNSIGNED_ONE), 1)
        wanted = self.within(name, self.given[name], 0, self._longest - self.dt)
        steps = np.maximum(refractory_steps(wanted, self.dt), 1)
        time = np.rint(wanted * UNSIGNED_ONE).astype(np.int64)
        if not self.vendor:
            time = np.clip(time, (steps - 1) * step + 1 + step // UNSIGNED_ONE, steps * step)
        on_core = -(-((time << 16) // step) // UNSIGNED_ONE)
        message = f"With a {name} of 0, {{count}} never stop firing once they start."
        self._defect(message, on_core == 0, 1.0)
        message = f"Rounding moves the {name} of {{count}} by a step."
        self._defect(message, (on_core != steps) & (on_core > 0), self.dt)
        self.loaded[name], self.constants["dead"] = time, on_core - 1
        return time

    def _note_pauses(self, more: str = "") -> None:
        message = (
            f"On a board, each pause between runs changes their random numbers{more}. "
            "The emulator gives one unbroken run."
        )
        self.ledger.add("vendor-defect", message)


def _wrapping_to(hazard: Array) -> tuple[Array, Array]:
    """A tau_th and a step, for which the core's 1 / tau_th x step / 10 wraps to this value."""
    # Each of these fits with a chance of about 4 %, and needs no step beyond 31 bits.
    taus = np.arange(800, 1600)
    rates, (wanted, which) = divide(ONE, taus), np.unique(hazard, return_inverse=True)
    tenths = -(-((wanted[:, None] + 2**32) << 15) // rates)
    best = np.argmin(rates * tenths >> 15, axis=1)
    return taus[best][which], 10 * tenths[np.arange(best.size), best][which]
