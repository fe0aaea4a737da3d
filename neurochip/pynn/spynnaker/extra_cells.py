"""The cells of sPyNNaker's `extra_models`."""

from neurochip.pynn.spynnaker.unsupported import stand_ins

CELLS = stand_ins(
    "IFCondExpStoc IFCurrDeltaCa2Adaptive IFCurrDeltaFixedProb IFTruncDelta IF_curr_dual_exp "
    "IF_curr_exp_sEMD Izhikevich_cond Izhikevich_cond_dual StocExp StocExpStable StocSigma"
)
