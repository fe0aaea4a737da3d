"""From a projection's `Rewiring` to the numbers that every engine and exporter works with.

Its pathway lists three kinds of synapse, in this order: the first ones; one for each slot that is
still empty, so that scales and cores are chosen for a full network; and a template for each delay
that a new synapse can have. They are all rounded alike.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neurochip.model.connectivity import Listed, Synapses, joined
from neurochip.model.dynamics import Learning
from neurochip.model.parts import Population, Projection
from neurochip.model.rewiring import SHARED, Rewiring
from neurochip.model.target import Target
from neurochip.support.arrays import GRID_TOLERANCE, Array, require_within
from neurochip.support.errors import ModelError, Refusal
from neurochip.support.memory import require_memory

FEATURE = "structural"
MOST_IN_A_RUN = 256
# A probability of formation has 16 bits, and one of removal 32.
FORMS, REMOVES = 2**16 - 1, 2**32 - 1
MOST_ATTEMPTS, MOST_CHANCES = 1 << 20, 1 << 22


@dataclass(frozen=True, eq=False)
class RewiringPlan:
    """Targets are rewired in runs of `run`, each of which is one core on a chip."""

    # How many of the pathway's synapses are first ones, and how many are templates.
    first: int
    templates: int
    run: int
    # For each source that the draws depend on, the cells on one of its cores.
    senders_runs: Mapping[str, int]
    # So many attempts are made in each `period`-th step.
    attempts: int
    period: int
    seed: int
    # By squared distance, the chance of a new synapse, in `FORMS`.
    chances: Array
    # A cell's row of the grid is its index times this, in 2^32nds.
    per_column: int
    # Whether the firmware's habits hold: it fetches a row before it has written back the last, and
    # takes a core's own spikes one by one.
    on_firmware: bool = False

    def check(self, count: int) -> None:
        """For one that was stored."""
        require_within("number of templates", self.templates, 1, count)
        require_within("number of first synapses", self.first, 0, count - self.templates)
        require_within("run of cells", self.run, 1, MOST_IN_A_RUN)
        require_within("run of senders", [*self.senders_runs.values()], 1, 2**31)
        require_within("number of attempts", self.attempts, 1, MOST_ATTEMPTS)
        require_within("period of rewiring", self.period, 1, 2**31)
        require_within("seed", self.seed, 0, 2**32 - 1)
        require_within("width of a grid", self.per_column, 0, 2**32 - 1)
        require_within("chance", self.chances, 0, FORMS)
        whole = [x for name, x in vars(self).items() if name not in ("chances", "senders_runs")]
        whole += self.senders_runs.values()
        if self.chances.ndim != 1 or not all(isinstance(x, int) for x in whole):
            raise ValueError("a stored plan of rewiring is not of whole numbers")


def invalid(projection: Projection, cause: str, remedy: str) -> ModelError:
    return ModelError(f"{projection} cannot rewire", cause, remedy, projection.origin)


def require_rewiring(part: Projection, post: Population, target: Target) -> None:
    assert part.rewiring
    if fault := part.rewiring.fault(1):
        raise invalid(part, *fault)
    if FEATURE not in target.features or FEATURE in target.switched_off:
        cause, remedy = "The target has no synapses that rewire.", "Use spinnaker or generic."
        raise Refusal(f"{part} does not fit {target.name}", cause, remedy, part.origin)
    if part.receptor not in [x.name for x in post.cell.receptors] or part.summed_with:
        raise invalid(part, f"It goes to {part.receptor!r}.", "Use one of the cell's receptors.")
    if part.dynamics and not isinstance(part.dynamics, Learning):
        cause = f"On {target.name}, synapses with its dynamics cannot form while the network runs."
        raise invalid(part, cause, "Use PairSTDP, DopamineSTDP or no dynamics.")


def new_delays(rule: Rewiring, dt: float) -> Array:
    """In ms: each that a new synapse can have."""
    first, spread = float(rule.delay), float(rule.delay_spread)
    count = min(max(round(spread / dt), 1), 1 << 16)
    return first + dt * np.arange(count)


def with_spare_synapses(
    projection: Projection, post: Population, senders: int, dt: float
) -> Listed:
    """Its pathway's synapses, in the model's units."""
    rule = projection.rewiring
    assert rule
    slots, delays = int(rule.slots), new_delays(rule, dt)
    why, remedy = f"Its {post.size * slots:,} slots", "Give fewer slots."
    require_memory(64 * post.size * slots, str(projection), why, remedy)
    first = projection.synapses.gather()
    taken = np.bincount(first.post.clip(0, post.size - 1), minlength=post.size)
    targets = np.repeat(np.arange(post.size), np.maximum(slots - taken, 0))
    targets = np.append(targets, np.zeros(delays.size, int))
    sign = next(x.sign for x in post.cell.inputs if x.name == projection.receptor)
    spare = Synapses(
        np.arange(targets.size) % senders,
        targets,
        np.full(targets.size, sign * rule.weight),
        np.append(np.full(targets.size - delays.size, delays[0]), delays),
    )
    return Listed(*joined([first, spare]))


def check_together(projections: Sequence[Projection], post: Population) -> None:
    """Those that rewire onto one population."""
    lead, taken = projections[0], np.zeros(post.size, np.int64)
    for k, projection in enumerate(projections):
        rule = projection.rewiring
        assert rule and lead.rewiring
        for name in (x for x in SHARED if getattr(rule, x) != getattr(lead.rewiring, x)):
            cause = f"It shares its slots with {lead}, which has another value of {name}."
            raise invalid(projection, cause, f"Give both the same {name}.")
        if type(projection.dynamics) is not type(lead.dynamics):
            cause = f"It shares its slots with {lead}, whose synapses have other dynamics."
            raise invalid(projection, cause, "Give both the same learning rule, or none.")
        for other in (x for x in projections[:k] if x.pre == projection.pre):
            cause = f"It joins the same two populations as {other}, which rewires too."
            raise invalid(projection, cause, "Let one of them rewire, or split their source.")
        taken += np.bincount(projection.synapses.gather().post, minlength=post.size)
        if taken.max() > rule.slots:
            cause = f"Cell {taken.argmax()} starts with {taken.max()} synapses that rewire."
            raise invalid(projection, cause, f"Give fewer, or more than {rule.slots:g} slots.")


def pace_of(projection: Projection, dt: float) -> tuple[int, int]:
    """The attempts at a time, and the steps between those times. Both are rounded down."""
    assert projection.rewiring
    each = float(projection.rewiring.rate) * dt / 1000
    if not 2**-31 <= each <= MOST_ATTEMPTS:
        remedy = f"Give a rate that makes from 2^-31 to {MOST_ATTEMPTS:,}."
        raise invalid(projection, f"It makes {each:.3g} attempts in a step.", remedy)
    return max(int(each + GRID_TOLERANCE), 1), max(int(1 / each + GRID_TOLERANCE), 1)


def grid_of(rule: Rewiring) -> tuple[int, int]:
    """Rows and columns. One column has the distances of one row."""
    rows, columns = int(rule.rows), int(rule.columns)
    return (1, rows) if columns == 1 else (rows, columns)


def chances_of(projection: Projection) -> Array:
    """Up to the furthest distance on the grid, or the last chance above zero."""
    rule = projection.rewiring
    assert rule
    furthest = sum((length // 2) ** 2 for length in grid_of(rule))
    spread = 2 * float(rule.sigma) ** 2
    if (count := min(furthest, spread * np.log(FORMS) + 1)) > MOST_CHANCES:
        cause = f"Its table of distances would have {count:,.0f} entries."
        raise invalid(projection, cause, "Give a smaller sigma or grid.")
    chances = (rule.p_form * np.exp(-np.arange(int(count) + 1) / spread) * FORMS).astype(np.uint16)
    # The firmware reads them in pairs, and draws a number for the zero that fills the last.
    return np.pad(chances[chances > 0], (0, int(np.count_nonzero(chances)) % 2))


def first_slots(firsts: Sequence[Synapses], size: int, slots: int) -> Array:
    """(cells, slots, 2): the number of the projection and the source in each slot, or -1.

    A cell's first synapses take its last slots, by projection and then source.
    """
    table = np.full((size, slots, 2), -1, np.int32)
    which = np.repeat(np.arange(len(firsts)), [own.pre.size for own in firsts])
    pre, post, _, _ = joined(firsts)
    order = np.lexsort((pre, which, post))
    from_end = np.cumsum(np.bincount(post, minlength=size))[post[order]] - np.arange(order.size)
    table[post[order], slots - from_end] = np.column_stack([which, pre])[order]
    return table
