"""Learning rules in Lava's notation, such as "2^-2 * x1 * y0 - 2^-2 * y1 * x0"."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from neurochip.model.dynamics import Dynamics
from neurochip.model.parameters import Fault, parameter
from neurochip.support.arrays import Values

TRACES = "x1", "x2", "y1", "y2", "y3"
GATES, SYNAPTIC = ("x0", "y0"), ("w", "d", "t")
SIGN_MODES = "mixed", "excitatory", "inhibitory"
LONGEST_EPOCH = 63
_LONGEST_TEXT = 2000


class RuleFactor(NamedTuple):
    name: str
    offset: float = 0.0
    sign_only: bool = False


class RuleProduct(NamedTuple):
    """When the `gate` is open, the `target` gains `mantissa` 2^`exponent` times the factors."""

    target: str
    gate: str
    mantissa: int
    exponent: int
    factors: tuple[RuleFactor, ...]


def _trace(default: float = 0.0) -> Values:
    return parameter(default, "", least=0, single=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class LavaRule(Dynamics):
    """Lava's two-factor learning rule in its integers, onto cells that are given by theirs.

    Each of its three texts is a sum of products. A product has a gate: `x0` for a presynaptic
    spike in the epoch, `y0` for a postsynaptic one, or `uK` for every 2^K-th epoch. Its factors are
    numbers such as `3` and `2^-2`, the traces `x1`, `x2`, `y1`, `y2` and `y3`, the mantissa `w`,
    the tags `d` and `t`, any of those plus a number in brackets, and `sgn(w)`.

    Attributes:
        dw: The change of the mantissa in an epoch.
        dd: That of the tag `d`, which Lava calls `tag_2`.
        dt: That of the tag `t`, or `tag_1`.
        x1_impulse, x2_impulse, y1_impulse, y2_impulse, y3_impulse: What a spike adds to each trace.
        x1_tau, x2_tau, y1_tau, y2_tau, y3_tau: Its time constant in steps, or 0 if it lasts one.
        x1_start: The first value of `x1`. The other traces start at 0.
        t_epoch: The steps between two updates, up to 63.
        seed: Lava's `rng_seed`.
        sign_mode: "mixed", or the one sign that the weights keep: "excitatory" or "inhibitory".
        exponent: A weight is its mantissa times two to this.
        negative: 1 for each synapse whose weight starts below 0. The projection is onto the
            receptor "excitatory", and has the magnitudes.
        tag_1: The first value of `t`, for all synapses or for each.
        tag_2: That of `d`.
        payload: Lava's `graded_spike_cfg`. With 0, a spike's value leaves the traces alone. Half of
            it replaces `x1` with 1, or is added to it with 2 and 3. With 2 the sum stops at 127.
            With 3 it loses 127 beyond that, and only then does the spike count.
        hears: False if the postsynaptic spikes do not reach the synapses.
        delivers: False if the synapses only learn, and send nothing.
    """

    learns = True

    dw: str = ""
    dd: str = ""
    dt: str = ""
    x1_impulse: Values = _trace()
    x1_tau: Values = _trace()
    x2_impulse: Values = _trace()
    x2_tau: Values = _trace()
    y1_impulse: Values = _trace()
    y1_tau: Values = _trace()
    y2_impulse: Values = _trace()
    y2_tau: Values = _trace()
    y3_impulse: Values = _trace()
    y3_tau: Values = _trace()
    x1_start: Values = parameter(0, "", least=0, most=127, whole=True, single=True)
    t_epoch: Values = parameter(1, "steps", least=1, most=LONGEST_EPOCH, whole=True, single=True)
    seed: Values = parameter(0, "", least=0, most=2**53, whole=True, single=True)
    sign_mode: str = "mixed"
    exponent: Values = parameter(0, "", least=0, most=7, whole=True, single=True)
    negative: Values = parameter(0, "", least=0, most=1, whole=True)
    tag_1: Values = parameter(0, "", least=-257, most=255, whole=True)
    tag_2: Values = parameter(0, "", least=0, most=255, whole=True)
    payload: Values = parameter(0, "", least=0, most=3, whole=True, single=True)
    hears: bool = True
    delivers: bool = True

    @cached_property
    def products(self) -> tuple[RuleProduct, ...]:
        """Those of its three texts, in order."""
        texts = ((target, getattr(self, f"d{target}")) for target in SYNAPTIC)
        return tuple(x for target, text in texts if text for x in _products(target, text))

    def fault(self, size: int, member: str = "synapse") -> Fault:
        """What keeps it from describing `size` of this `member`, if anything."""
        if self.sign_mode not in SIGN_MODES:
            return f"Its sign_mode is {self.sign_mode!r:.40}.", f"Use {', '.join(SIGN_MODES)}."
        try:
            periods = {product.gate for product in self.products} - set(GATES)
        except ValueError as error:
            return str(error), 'Write a sum of products, such as "2^-2 * x1 * y0 - u0 * (w - 5)".'
        if len(periods) > 1:
            return f"It has the gates {' and '.join(sorted(periods))}.", "Use one period."
        return super().fault(size, member)


def _products(target: str, text: str) -> Iterator[RuleProduct]:
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"Its d{target} has over {_LONGEST_TEXT} characters.")
    try:
        tree = ast.parse(text.strip().replace("^", "**"), mode="eval").body
        terms = [_product(target, sign, term) for sign, term in _terms(tree, 1)]
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"Its d{target}, {text!r:.80}, cannot be read.") from None
    yield from terms


def _terms(node: ast.expr, sign: int) -> Iterator[tuple[int, ast.expr]]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield from _terms(node.left, sign)
        yield sign if isinstance(node.op, ast.Add) else -sign, node.right
    else:
        yield sign, node


def _factors(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        yield from (*_factors(node.left), *_factors(node.right))
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.UAdd | ast.USub):
        yield from [ast.Constant(-1)] * isinstance(node.op, ast.USub)
        yield from _factors(node.operand)
    else:
        yield node


def _number(node: ast.expr) -> tuple[int, int] | None:
    """As a mantissa and a power of two, which stay apart since the chip shifts last."""
    mantissa, exponent = 1, 0
    for part in _factors(node):
        match part:
            case ast.Constant(int(value)):
                mantissa *= value
            case ast.BinOp(ast.Constant(2), ast.Pow(), power) if (
                own := _number(power)
            ) and not own[1]:
                exponent += own[0]
            case _:
                return None
    return mantissa, exponent


def _bracket(node: ast.expr, sign_only: bool) -> tuple[int, RuleFactor]:
    """A variable with or without a number, and the sign that is left for the product."""
    names, offset = [], 0.0
    for sign, term in _terms(node, 1):
        match _number(term), [*_factors(term)]:
            case (mantissa, exponent), _ if abs(exponent) <= 16 and abs(mantissa) <= 2**16:
                offset += sign * mantissa * 2.0**exponent
            case None, [*minus, ast.Name(name)] if all(_number(x) == (-1, 0) for x in minus):
                names.append((sign * (-1) ** len(minus), name))
            case _:
                names.append((0, ""))
    known = SYNAPTIC if sign_only else (*GATES, *TRACES, *SYNAPTIC)
    if len(names) != 1 or names[0][1] not in known:
        raise ValueError(f"`{ast.unparse(node):.60}` is no factor.".replace(" ** ", "^"))
    return names[0][0], RuleFactor(names[0][1], names[0][0] * offset, sign_only)


def _product(target: str, mantissa: int, node: ast.expr) -> RuleProduct:
    gate, exponent, factors = "", 0, []
    for part in _factors(node):
        name = part.id if isinstance(part, ast.Name) else ""
        if number := _number(part):
            mantissa, exponent = mantissa * number[0], exponent + number[1]
        elif re.fullmatch(r"u\d", name) or (name in GATES and not gate):
            gate = gate or name
        else:
            match part:
                case ast.Call(ast.Name("sgn"), [inner], []):
                    sign, factor = _bracket(inner, True)
                case _:
                    sign, factor = _bracket(part, False)
            mantissa *= sign
            factors.append(factor)
    while abs(mantissa) > 7 and not mantissa % 2 and exponent < 8:
        mantissa, exponent = mantissa // 2, exponent + 1
    written = f"`{ast.unparse(node):.60}`".replace(" ** ", "^")
    if not gate:
        raise ValueError(f"{written} has no gate: x0, y0 or uK.")
    if not (-8 <= mantissa <= 7 and -7 <= exponent <= 8):
        raise ValueError(f"The numbers of {written} are not -8 to 7 times 2^-7 to 2^8.")
    return RuleProduct(target, gate, mantissa, exponent, tuple(factors))
