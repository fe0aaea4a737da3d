"""The firmware's Poisson source: one KISS generator for each core, used in index order."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy import int32, int64, uint32, uint64

from neurochip.chips.spinnaker.fixed_point import ONE, exp_of_minus
from neurochip.chips.spinnaker.variates import NORMAL_MAGNITUDES, square_root
from neurochip.compiler.circuit import Group
from neurochip.compiler.host_poisson import RateConstants, active_steps
from neurochip.compiler.kiss import draw, seed_words
from neurochip.compiler.losses import Ledger
from neurochip.compiler.neuron_kernel import Fields, Int, Lanes, NeuronKernel, scalar, typed
from neurochip.model.cells import Poisson
from neurochip.model.parts import Population
from neurochip.support.arrays import Array, require_within
from neurochip.support.jit import jit

SILENT, SLOW, FAST, FASTER = range(4)
RATE_ONE = 1 << 16  # rates are unsigned 16.16
_FAST_FROM, _FASTER_FROM = 655, 10 * RATE_ONE  # spikes in a tick
_TICK = 1000  # a slow source counts down in thousandths of a tick
# The countdown has 32 bits. At this mean interval it wraps for one wait in 3,000.
_LONGEST_INTERVAL = 2**32 // (8 * _TICK)
# A delay core counts a source's spikes in a byte, and no normal variate takes this mean beyond it.
MOST_IN_A_TICK, _HIGHEST_MEAN = 255, 155


@scalar
def slow_wait(words: Array, at: Int, interval: Int) -> Int:
    """Thousandths of a tick to the next spike, by von Neumann's comparison method."""
    whole = 0
    while True:
        first = last = draw(words, at)
        while True:
            other = draw(words, at)
            if last < other:
                variate = (whole << 15) + int64(first >> uint32(17))
                return uint32(((variate * _TICK + (1 << 14)) >> 15) * interval)
            last = draw(words, at)
            if last >= other:
                break
        whole += 1


@scalar
def fast_count(words: Array, at: Int, floor: Int) -> Int:
    count, product = -1, uint64(0xFFFFFFFF)
    while count < 0 or product > floor:
        product = (product * uint64(draw(words, at))) >> uint64(32)
        count += 1
    return count


@scalar
def faster_count(words: Array, at: Int, root_of_mean: Int) -> Int:
    """The square of a normal variate about the root of the mean."""
    uniform = int64(int32(draw(words, at))) >> 16
    size = int64(NORMAL_MAGNITUDES[abs(uniform)])
    root = int64(root_of_mean) + ((-size if uniform < 0 else size) >> 1)
    return (((root * root) >> 15) + (1 << 14)) >> 15


@scalar
def update(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    count, regime, at = 0, constant.regime[i], constant.generator[i]
    if constant.first[i] <= step < constant.last[i]:
        if regime == FAST:
            count = fast_count(shared, at, constant.setting[i])
        elif regime == SLOW:
            wait = cell.wait[i]
            while wait < _TICK:
                wait = (wait + int64(slow_wait(shared, at, constant.setting[i]))) & 0xFFFFFFFF
                count += 1
            cell.wait[i] = wait - _TICK
        elif regime == FASTER:
            count = faster_count(shared, at, constant.setting[i])
    return int32(count)


@jit
def _first_waits(words: Array, regime: Array, at: Array, interval: Array, waits: Array) -> None:
    for i in range(waits.size):
        if regime[i] <= SLOW:
            waits[i] = slow_wait(words, at[i], interval[i])


def prime(state: dict[str, Array], constants: Mapping[str, Array], shared: Array) -> None:
    regime, generator = constants["regime"], constants["generator"]
    _first_waits(shared, regime, generator, constants["setting"], state["wait"])


def check_generators(numbers: Fields, size: int) -> None:
    """Of a stored group whose neurons share generators."""
    constants, per_core = numbers["constants"], int(numbers["generator_size"])
    require_within("size of a generator", per_core, 1, 2**31)
    require_within("generator's state", numbers["shared"].size, *[4 * -(-size // per_core)] * 2)
    require_within("generator", constants["generator"], *[4 * (np.arange(size) // per_core)] * 2)


def _check_numbers(numbers: Fields, size: int) -> None:
    check_generators(numbers, size)
    constants = numbers["constants"]
    regime = constants["regime"]
    require_within("regime", regime, 0, max(SLOW, FAST, FASTER))
    most = np.where(regime == FASTER, 2**19, 2**32 - 1)
    require_within("rate", constants["setting"], regime == SLOW, most)


POISSON = NeuronKernel(
    "spinnaker_poisson",
    update,
    state=typed(int64, "wait"),
    constants=typed(int32, "regime generator first last") | typed(uint32, "setting"),
    prime=prime,
    check=_check_numbers,
)


_seed_words = lru_cache(4096)(seed_words)


def ticks_per_ms(dt: float) -> int:
    """In 16.16, as the core has it."""
    return round(RATE_ONE / dt)


@cache
def _floors() -> Array:
    """The setting of a fast source, for half its mean."""
    return exp_of_minus(np.arange(_FASTER_FROM >> 1)) >> 16 << 16


@jit
def _derive(
    wanted: Array, most: float, seconds: int, per_second: int, floors: Array, derived: Array
) -> bool:
    """Fill the rows of `derived`. True if any setting is a mean that still needs its root."""
    # The core's ticks per second wrap for steps below 16 us. A rate scaled alike makes up for it.
    held = per_second % 2**32
    least, rooted = held // _LONGEST_INTERVAL + 1, False
    for i in range(wanted.size):
        exact = min(wanted[i], most) * RATE_ONE
        rate, rare = int(exact), False
        mean = rate * seconds >> 32
        if mean >= _FASTER_FROM:
            regime, setting, rooted = FASTER, mean >> 1, True
        elif mean >= _FAST_FROM:
            regime, setting = FAST, floors[mean >> 1]
        else:
            rate = int(exact * (held / per_second))
            rare = exact > 0 and rate < least
            if rare:
                rate = least * (2 * rate >= least)
            regime, setting = (SLOW, held // rate) if rate else (SILENT, 0)
        derived[0, i], derived[1, i], derived[2, i], derived[3, i] = rate, regime, setting, rare
    return rooted


def _highest_rate(dt: float) -> float:
    return min(65535.0, _HIGHEST_MEAN * 1000 / dt)


@jit
def _to_load(wanted: Array, per_step: float) -> Array:
    """The rates for which each regime's floors leave the setting that comes nearest."""
    means = wanted * per_step
    for i, mean in enumerate(means):
        if mean * RATE_ONE < _FAST_FROM:
            means[i] = mean / (1 + mean / 2)
        elif mean * RATE_ONE < _FASTER_FROM:
            means[i] = 2.0**-16 - np.log(np.exp(-mean) + 2.0**-17)
        else:
            means[i] = max(mean - 0.25, _FASTER_FROM / RATE_ONE + 1e-3)
    return means / per_step


def _derived(wanted: Array, dt: float, nearest: bool) -> Array:
    """Rows: the rate to load, the core's regime and setting for it, and if it was too rare."""
    wanted = _to_load(wanted, dt / 1000) if nearest else wanted
    derived = np.empty((4, wanted.size), int64)
    seconds, per_second = round(dt / 1000 * 2**32), 1000 * ticks_per_ms(dt)
    if _derive(wanted, _highest_rate(dt), seconds, per_second, _floors(), derived):
        faster = derived[1] == FASTER
        means, which = np.unique(derived[2, faster], return_inverse=True)
        derived[2, faster] = np.array([square_root(mean) for mean in means.tolist()])[which]
    return derived


@dataclass(frozen=True)
class RateRegisters(RateConstants):
    nearest: bool

    def __call__(self, rates: Array) -> dict[str, Array]:
        derived = _derived(rates, self.dt, self.nearest)
        return {"regime": derived[1], "setting": derived[2]}


def _settings(
    wanted: Array, dt: float, nearest: bool, ledger: Ledger
) -> tuple[Array, Array, Array]:
    """The first rows of `_derived`, with findings."""
    remedy = "Spread the rate over more sources."
    wanted = ledger.clipped("rate (Hz)", wanted, 0, _highest_rate(dt), remedy)
    rate, regime, setting, rare = _derived(wanted, dt, nearest)
    rare, fast, faster = rare > 0, regime == FAST, regime == FASTER
    per_second = 1000 * ticks_per_ms(dt)
    held = per_second % 2**32
    lowest = (held // _LONGEST_INTERVAL + 1) / RATE_ONE * per_second / max(held, 1)
    message = (
        f"The rate is rounded to 0 or {lowest:.2g} Hz for {{count}}, "
        "since the firmware's countdown to a spike would wrap."
    )
    ledger.add("vendor-defect", message, rare, lowest)

    some = np.maximum(setting, 1)
    realised = np.select(
        [faster, fast], [(some / ONE) ** 2 + 0.25, -np.log(some / 2**32)], 1 / some
    )
    asked = np.where(rare | (regime == SILENT), realised, wanted * dt / 1000)
    error = np.abs(realised / asked - 1)
    message = f"The firmware's rate is off for {{count}}, by up to {error.max():.1%}."
    ledger.add("parameter-rounding", message, error > 0.005, float(error.max()))
    return rate, regime, setting


def poisson_group(
    population: Population, dt: float, seed: list[int], per_core: int, nearest: bool
) -> Group:
    cell, ledger = population.cell, Ledger(population, "discretize")
    assert isinstance(cell, Poisson)
    rate, regime, setting = _settings(
        np.broadcast_to(cell.rate, population.size), dt, nearest, ledger
    )
    seeds = np.random.SeedSequence(seed).generate_state(-(-population.size // per_core))
    if seed == [population.hints.seed] and seed[0] < 2**32:
        # Under sPyNNaker's conventions, the first core fires as the script would on a board.
        seeds[0] = seed[0]
    generator = 4 * (np.arange(population.size) // per_core)
    return Group(
        population,
        POISSON,
        constants={"regime": regime, "setting": setting, "generator": generator}
        | dict(active_steps(cell, dt)),
        registers={"seeds": seeds, "rate": rate},
        shared=np.concatenate([_seed_words(int(seed)) for seed in seeds]),
        generator_size=per_core,
        tuning=RateRegisters(dt, nearest),
        findings=tuple(ledger),
    )
