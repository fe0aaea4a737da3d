"""What the host loads for each part of a neuron, and the constants that the core derives."""

import numpy as np

from neurochip.model.arrays import Array, Values
from neurochip.model.network import Population
from neurochip.targets.losses import Ledger, refractory_steps
from neurochip.targets.spinnaker.arithmetic import CONDUCTANCE_BITS
from neurochip.targets.spinnaker.fixed import LARGEST, ONE, divide, exp_of_minus, fix

SYNAPSES = {"exc": "tau_syn_E", "inh": "tau_syn_I"}
_OWN_SCALES = "Leave the scales to the compiler."
_RESCALE = "Rescale the model's units."


class Registers:
    """Each public method loads one part. With `vendor`, nothing is adjusted or converted.

    `worth` is the model weight that a loaded weight of 1 stands for, on each receptor.
    """

    def __init__(self, population: Population, dt: float, vendor: bool) -> None:
        self.given, self.dt, self.vendor = population.cell.parameters, dt, vendor
        self.ledger, self._from_charges = Ledger(population), population.hints.from_charges
        self.step = fix(
            self.ledger.clipped("The time step (ms)", dt, 1 / ONE, LARGEST, "Change the step.")
        )
        # The core divides by times and into them, and no quotient may pass 32 bits.
        self._shortest = max(dt / 65535, 1 / ONE)
        self._longest = min(65535 * int(self.step) / ONE, LARGEST)
        self.loaded: dict[str, Array] = {}
        self.constants: dict[str, Values] = {}
        self.worth: dict[str, Values] = dict.fromkeys(SYNAPSES, 1.0)

    def within(self, name: str, values: Values, least: Values, most: Values) -> Array:
        return self.ledger.clipped(name, values, least, most, _RESCALE)

    def _load(self, name: str, least: Values = -LARGEST, most: Values = LARGEST) -> Array:
        self.loaded[name] = fix(self.within(name, self.given[name], least, most))
        return self.loaded[name]

    def _copy(self, *names: str) -> None:
        self.constants |= {name: self._load(name) for name in names}

    def _short_decay(self, name: str) -> Array:
        """A decay with 15 fraction bits."""
        kept = exp_of_minus(divide(self.step, self._load(name, self._shortest))) >> 17
        self.ledger.decay(name, -np.expm1(-self.dt / self.given[name]), 1 - kept / ONE)
        return kept

    def _defect(self, message: str, touched: Values, size: float) -> None:
        """A defect that is left in place with `vendor`, and avoided without."""
        if self.vendor:
            self.ledger.add("vendor-defect", message, touched, size, _OWN_SCALES, "warning")
        else:
            self.ledger.add("vendor-defect", message, touched, size)

    def leaky(self) -> None:
        self._copy("v_rest", "v_reset", "v_thresh")
        leak, given = self._short_decay("tau_m"), self.given
        tau_m, v_rest = self.loaded["tau_m"], self.loaded["v_rest"]
        resistance = divide(tau_m, self._load("cm", np.ceil(tau_m / 65535) / ONE))
        error = np.abs(resistance / ONE * given["cm"] / given["tau_m"] - 1)
        self.ledger.rounded("tau_m / cm", error, _RESCALE)
        least = np.maximum(-divide(2**31 + v_rest, np.maximum(resistance, 1)), -(2**31))
        most = np.minimum(divide(2**31 - 1 - v_rest, np.maximum(resistance, 1)), 2**31 - 1)
        self.constants |= {
            "resistance_whole": resistance // ONE,
            "resistance": resistance % ONE,
            "least_current": least,
            "current_span": most - least,
            "leak": leak,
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
        self.loaded["tau_refrac"], most = as_given, np.abs(on_core - dead).max()
        message = (
            f"Rounding moves the refractory period of {{count}} by up to {most * self.dt:g} ms."
        )
        self._defect(message, on_core != dead, float(most * self.dt))
        return on_core

    def quadratic(self) -> None:
        self._copy("a", "b", "c", "d")
        self.constants["step"] = self.step
        wanted, rate = self.given["a"] * self.dt, (self.step * self.loaded["a"] >> 15) / ONE
        error = np.abs(rate - wanted) / np.where(wanted, np.abs(wanted), 1)
        self.ledger.rounded("a times the step", error, "Use a longer step.")

    def calcium(self) -> None:
        self._copy("i_alpha")
        self.constants["decay_calcium"] = self._short_decay("tau_ca2")

    def conducting(self) -> None:
        self._copy("e_rev_E", "e_rev_I")
        self.worth = dict.fromkeys(SYNAPSES, 2.0**-CONDUCTANCE_BITS)

    def _filter(self, receptor: str, tau: Array) -> tuple[Array, Array]:
        """Load a time constant. Returns the decay, and the gain before it wraps."""
        decay = exp_of_minus(divide(self.step, tau)) & 0xFFFFFFFF
        gain = divide(tau, self.step) * (0xFFFFFFFF - decay) >> 15
        self.loaded[SYNAPSES[receptor]] = tau
        derived = {"decay": decay, "high": gain >> 16 & 0xFFFF, "low": gain & 0xFFFF}
        self.constants |= {f"{name}_{receptor}": value for name, value in derived.items()}
        return decay, gain

    def exponential(self) -> None:
        """For some slow synapses the gain comes out at 1 or more and wraps to almost nothing.

        The shortest time constant that has the same decay does not wrap, or else the next such one.
        """
        for receptor, name in SYNAPSES.items():
            tau = given = self._load(name, self._shortest, self._longest)
            decay, gain = self._filter(receptor, tau)
            while (wraps := gain >= 2**32).any() and not self.vendor:
                shorter = divide(self.step, divide(self.step, tau) + 1) + 1
                tau = np.where(wraps, np.minimum(shorter, tau - 1), tau)
                decay, gain = self._filter(receptor, tau)
            message = f"For this {name} the firmware's gain wraps, and {{count}} lose that input."
            self._defect(message, wraps, 1.0)
            change = float((1 - tau / given).max())
            message = (
                f"{name} is shortened by up to {change:.2%} for {{count}}, "
                "since the firmware's synaptic gain would wrap to almost zero."
            )
            self._defect(message, tau != given, change)
            self.ledger.decay(name, -np.expm1(-self.dt / self.given[name]), 1 - decay / 2**32)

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
        steps = self.given["tau_m"] / self.dt
        exact = -np.expm1(-1 / steps) * steps / self.given["cm"]
        self.worth = dict.fromkeys(SYNAPSES, self._converted("A spike moves v by", jump, exact))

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
            self.ledger.decay(name, -np.expm1(-self.dt / self.given[name]), 1 - decay / 2**32)
            self.constants[f"rise_{receptor}"] = rise % ONE
            peak = rise % ONE / ONE * tau / self.step / np.e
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
        self._defect(
            f"{message} at worst, and is over 2% off for {{count}}.",
            error > 0.02,
            float(error.max()),
        )
        return assumed
