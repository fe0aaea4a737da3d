"""The projections that stand for Lava's stock connections."""

from typing import Any

import numpy as np
from scipy import sparse

from neurochip.frontends.lava_scripts.cells import is_float
from neurochip.frontends.lava_scripts.diversion import lava
from neurochip.frontends.lava_scripts.graph import Process
from neurochip.model.connectivity import Listed, Synapses
from neurochip.model.connectors.convolution import Convolution
from neurochip.model.lava_rules import TRACES, LavaRule
from neurochip.model.parts import Projection
from neurochip.support.arrays import Array

_PLAIN = "Dense", "Sparse", "DelayDense", "DelaySparse"
LEARNERS = "PyLearningDenseModelBitApproximate", "PyLearningSparseModelBitApproximate"
CONNECTIONS = (
    *(f"Py{name}Model{kind}" for name in _PLAIN for kind in ("Float", "BitAcc")),
    *("PyConvModelFloat", "PyConvModelFixed", *LEARNERS),
)
# What a learning connection has for each synapse, and for each neuron, with its field on a core.
LEARNED = {"weights": "synapse.weight", "tag_1": "synapse.tag_1", "tag_2": "synapse.tag_2"}
TRACED = {x: ("pre.trace" if x[0] == "x" else "post.trace", int(x[1]) - 1) for x in TRACES}


def takes_grades(node: Process) -> bool:
    return bool(node.model.num_message_bits.item())


def exponent_of(node: Process) -> int:
    applies = not is_float(node) and "Conv" not in node.stock
    return int(node.model.proc_params.get("weight_exp", 0)) if applies else 0


def settle_weights(node: Process) -> None:
    """Clip and truncate them, as Lava's models do in their first step."""
    model, tools = node.model, lava("utils.weightutils")
    if getattr(model, "weights_set", True):
        return
    if node.stock in LEARNERS:
        mode = model.sign_mode
    else:
        mode = model.proc_params.get("sign_mode") or tools.determine_sign_mode(model.weights)
        model.weights = tools.clip_weights(model.weights, mode, num_bits=8)
    bits = model.proc_params.get("num_weight_bits", 8)
    model.weights, model.weights_set = tools.truncate_weights(model.weights, mode, bits), True


def synapses_of(node: Process) -> Synapses:
    """With signed weights, between the elements of its ports. One that learns keeps its zeros."""
    model = node.model
    if "Conv" in node.stock:
        return _convolution(node)
    if sparse.issparse(model.weights):
        post, pre, weight = lava("utils.sparse").find(model.weights, explicit_zeros=True)
    else:
        post, pre = np.nonzero((model.weights != 0) | (node.stock in LEARNERS))
        weight = model.weights[post, pre]
    delays = np.ravel(model.delays[post, pre]) if "Delay" in node.stock else np.zeros(1)
    return Synapses(pre, post, weight.astype(float), np.broadcast_to(delays + 1.0, pre.shape))


def _convolution(node: Process) -> Synapses:
    model, shapes = node.model, (node.process.s_in.shape, node.process.a_out.shape)
    own = {name: tuple(getattr(model, name).tolist()) for name in ("stride", "padding", "dilation")}
    # Lava has the channel last, and a `Convolution` has it first.
    pre, post = (np.arange(np.prod(x)).reshape(x).transpose(2, 0, 1) for x in shapes)
    # Its kernel is also mirrored.
    kernel = model.weight[:, ::-1, ::-1].transpose(0, 3, 1, 2).astype(float)
    groups = int(model.groups[0])
    found = Convolution(kernel, pre.shape, delay=1.0, groups=groups, **own).gather()
    return Synapses(pre.take(found.pre), post.take(found.post), found.weight, found.delay)


def projections_of(
    node: Process, label: str, pre: tuple[str, Array], post: tuple[str, Array], prefix: str
) -> list[Projection]:
    """One for each sign. `prefix` starts the names of their receptors.

    `pre` and `post` have a population, and its neuron for each element of the connection's port.
    """
    own, exponent = synapses_of(node), exponent_of(node)
    sources, targets = pre[1].take(own.pre), post[1].take(own.post)
    if node.stock in LEARNERS:
        listed = Listed(sources, targets, np.abs(own.weight) * 2.0**exponent, 1.0)
        rule = rule_of(node)
        return [Projection(pre[0], post[0], listed, label=label, dynamics=rule, keeps_traces=True)]
    projections, weight = list[Projection](), own.weight * 2.0**exponent
    for sign, receptor in ((1, "excitatory"), (-1, "inhibitory")):
        these = np.flatnonzero(sign * weight > 0)
        synapses = Listed(sources[these], targets[these], weight[these], own.delay[these])
        twin = projections[0].label if projections and exponent < 0 else ""
        more: dict[str, Any] = {"floored": max(-exponent, 0), "summed_with": twin}
        name = f"{label}, {receptor}"
        projections.append(
            Projection(pre[0], post[0], synapses, prefix + receptor, label=name, **more)
        )
    return projections


def rule_of(node: Process) -> LavaRule:
    model, given = node.model, node.model._learning_rule
    names = [f"{trace}_{part}" for trace in TRACES for part in ("impulse", "tau")]
    traces: dict[str, Any] = {name: float(np.ravel(getattr(given, name))[0]) for name in names}
    own = synapses_of(node)

    def each(name: str) -> Array:
        return np.ravel(getattr(model, name)[own.post, own.pre])

    return LavaRule(
        **{name: getattr(given, f"{name}_str") or "" for name in ("dw", "dd", "dt")},
        **traces,
        x1_start=int(model.x1[0]),
        t_epoch=given.t_epoch,
        seed=given.rng_seed,
        sign_mode=model.sign_mode.name.lower(),
        exponent=exponent_of(node),
        negative=(own.weight < 0).astype(int),
        tag_1=each("tag_1"),
        tag_2=each("tag_2"),
        payload=int(model._graded_spike_cfg),
        hears=bool(node.into("s_in_bap")),
        delivers=bool(node.outputs),
    )
