"""sPyNNaker 7.4.1's binaries for learning: which there are, and the memory that each rule takes."""

from typing import NamedTuple


class RuleBinary(NamedTuple):
    """`suffix` follows the cell's name, or "synapses", with the weight dependence in its gap."""

    suffix: str
    # A row's own words, such as the time and traces of its last spike.
    header_words: int = 2
    # The half words of a synapse that learning changes, and those that it does not.
    changing: int = 1
    fixed: int = 1
    # What a neuron's list of events takes beyond the target's `history_bytes`.
    extra_bytes: int = 0


# By the name of the rule's kernel.
RULE_BINARIES = {
    "spinnaker_pair": RuleBinary("stdp_mad_pair_{}"),
    "spinnaker_nearest_pair": RuleBinary("stdp_mad_nearest_pair_{}", 1),
    "spinnaker_triplet": RuleBinary("stdp_mad_pfister_triplet_{}", extra_bytes=32),
    "spinnaker_vogels": RuleBinary("stdp_mad_vogels_2011_{}"),
    "spinnaker_recurrent": RuleBinary("stdp_mad_recurrent_dual_fsm_{}", 2, 2),
    "spinnaker_recurrent_single": RuleBinary("stdp_mad_recurrent_pre_stochastic_{}", 1, 2),
    "spinnaker_dopamine": RuleBinary("stdp_izhikevich_neuromodulation_pair_{}", 2, 2),
    "spinnaker_dopamine_vogels": RuleBinary("stdp_izhikevich_neuromodulation_vogels_2011_{}", 2, 2),
    "spinnaker_changeable": RuleBinary("weight_change", 1, extra_bytes=32),
    "spinnaker_changer": RuleBinary("weight_change", 1, 0, 2, extra_bytes=32),
}

SYNAPSE_CORE = "synapses"
_ALONE, _EITHER = ("IF_curr_exp",), ("IF_curr_exp", SYNAPSE_CORE)
# By suffix, the cells that have the rule on their own core, and whether a synapse core has it.
# sPyNNaker never loads its combined binaries with dopamine.
HOSTS = {
    "stdp_mad_pair_additive": (
        *_EITHER,
        *("IF_cond_exp", "IF_curr_alpha", "IF_curr_delta", "IF_curr_exp_ca2_adaptive"),
        *("IZK_curr_exp", "IZK_cond_exp", "IZK_cond_exp_dual"),
    ),
    "stdp_mad_pair_multiplicative": _EITHER,
    "stdp_mad_nearest_pair_additive": (*_EITHER, "IF_cond_exp", "IF_curr_delta"),
    "stdp_mad_nearest_pair_multiplicative": _EITHER,
    "stdp_mad_pfister_triplet_additive": _EITHER,
    "stdp_mad_vogels_2011_additive": _EITHER,
    "stdp_mad_recurrent_dual_fsm_multiplicative": _EITHER,
    "stdp_mad_recurrent_pre_stochastic_multiplicative": _ALONE,
    "stdp_izhikevich_neuromodulation_pair_additive": (SYNAPSE_CORE,),
    "stdp_izhikevich_neuromodulation_pair_multiplicative": (SYNAPSE_CORE,),
    "stdp_izhikevich_neuromodulation_vogels_2011_additive": (SYNAPSE_CORE,),
    "weight_change": _ALONE,
}


def binary_of(kernel: str) -> RuleBinary:
    """By the name of a kernel, in integers or in floats. Any other counts as one of pairs."""
    return RULE_BINARIES.get(kernel.removesuffix("_float"), RULE_BINARIES["spinnaker_pair"])


def suffix_of(kernel: str, soft: bool) -> str:
    return binary_of(kernel).suffix.format("multiplicative" if soft else "additive")
