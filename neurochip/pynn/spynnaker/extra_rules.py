"""The learning rules of sPyNNaker's `extra_models`."""

from neurochip.pynn.spynnaker.unsupported import stand_ins

RULES = stand_ins(
    "PfisterSpikeTriplet RecurrentRule SpikeNearestPairRule Vogels2011Rule WeightChangeable "
    "WeightChanger WeightDependenceAdditiveTriplet"
)
