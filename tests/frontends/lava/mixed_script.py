"""Many of Lava's processes in one network: mixed_script.py RESULTS passive|active"""

import sys

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.model.sub.model import AbstractSubProcessModel
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.process.variable import Var
from lava.magma.core.resources import CPU
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol
from lava.proc.conv.process import Conv
from lava.proc.dense.process import DelayDense, Dense, LearningDense
from lava.proc.io import sink, source
from lava.proc.learning_rules.stdp_learning_rule import STDPLoihi
from lava.proc.lif.process import LIF, LIFReset
from lava.proc.monitor.process import Monitor
from lava.proc.rf.process import RF
from lava.proc.sdn.process import SigmaDelta
from lava.proc.sparse.process import Sparse
from scipy.sparse import csr_matrix


class Layer(AbstractProcess):
    def __init__(self, weights):
        super().__init__(weights=weights)
        self.s_in, self.s_out = InPort(shape=weights.shape[1:]), OutPort(shape=weights.shape[:1])
        self.v, self.weights = Var(shape=weights.shape[:1]), Var(shape=weights.shape)


@implements(proc=Layer, protocol=LoihiProtocol)
class LayerModel(AbstractSubProcessModel):
    def __init__(self, proc):
        weights = proc.proc_params["weights"]
        self.dense = Dense(weights=weights, weight_exp=-1)
        self.cells = LIF(shape=weights.shape[:1], du=900, dv=300, vth=900, bias_mant=40, bias_exp=4)
        proc.s_in.connect(self.dense.s_in)
        self.dense.a_out.connect(self.cells.a_in)
        self.cells.s_out.connect(proc.s_out)
        proc.v.alias(self.cells.v)
        proc.weights.alias(self.dense.weights)


class Reverser(AbstractProcess):
    def __init__(self):
        super().__init__()
        self.s_in, self.s_out = InPort(shape=(6,)), OutPort(shape=(6,))


@implements(proc=Reverser, protocol=LoihiProtocol)
@requires(CPU)
class ReverserModel(PyLoihiProcessModel):
    s_in = LavaPyType(PyInPort.VEC_DENSE, int)
    s_out = LavaPyType(PyOutPort.VEC_DENSE, int)

    def run_spk(self):
        self.s_out.send(self.s_in.recv()[::-1])


def chain(first, *others):
    for process in others:
        first.connect(getattr(process, "s_in", None) or process.a_in)
        first = getattr(process, "s_out", None) or getattr(process, "a_out", None)


def main():
    rng = np.random.default_rng(5)

    def weights(*shape, least=-100):
        return rng.integers(least, 200, shape)

    picture = source.RingBuffer(data=(rng.random((4, 3, 2, 17)) < 0.3).astype(int))
    conv = Conv(weight=weights(3, 2, 2, 2), input_shape=(4, 3, 2), padding=(1, 0), stride=(2, 1))
    maps = LIFReset(shape=(3, 2, 3), du=2000, dv=100, vth=300, reset_interval=8, reset_offset=3)
    chain(picture.s_out, conv, maps)
    layer = Layer(weights(6, 18))
    maps.s_out.transpose((2, 0, 1)).flatten().connect(layer.s_in)

    delayed = DelayDense(weights=weights(5, 6), delays=rng.integers(0, 7, (5, 6)), weight_exp=1)
    deltas, changes = SigmaDelta(shape=(5,), vth=3, bias=2), sink.RingBuffer(shape=(5,), buffer=70)
    chain(layer.s_out, delayed, deltas, changes)
    source.RingBuffer(data=rng.integers(-300, 200, (5, 11))).s_out.connect(deltas.a_in)
    thinned = csr_matrix(weights(4, 5) * (rng.random((4, 5)) < 0.6))
    graded = Sparse(weights=thinned, num_message_bits=16, weight_exp=-6)
    ringing = RF(shape=(4,), period=7, alpha=0.1, vth=20, state_exp=2, decay_bits=12)
    chain(deltas.s_out, graded)
    graded.a_out.connect(ringing.a_imag_in)

    rule = STDPLoihi(
        learning_rate=1, A_plus=2, A_minus=-2, tau_plus=8, tau_minus=5, t_epoch=4, rng_seed=3
    )
    learner = LearningDense(weights=weights(3, 6, least=0), learning_rule=rule)
    pupils = LIF(shape=(3,), du=3000, dv=200, vth=1500)
    chain(layer.s_out, learner, pupils)
    pupils.s_out.connect(learner.s_in_bap)
    if sys.argv[2] == "active":
        chain(layer.s_out, Reverser(), Dense(weights=weights(3, 6)), pupils)
    watch, listen = Monitor(), Monitor()
    watch.probe(pupils.v, 90)
    listen.probe(ringing.s_out, 90)

    found = {}
    for run, steps in enumerate((30, 4, 56)):
        maps.run(RunSteps(steps), Loihi2SimCfg(select_tag="fixed_pt", select_sub_proc_model=True))
        for variable in (layer.v, ringing.real, learner.weights, learner.x1):
            found[f"{variable.name} {run}"] = variable.get()
        layer.v.set(np.arange(6) * 1000)
        layer.weights.set(weights(6, 18) // 2 * 2)
        learner.weights.set(weights(3, 6, least=0))
        pupils.bias_mant.set(np.array([100, 0, -50]))
    found["changes"] = changes.data.get()
    found["pupils"] = watch.get_data()[pupils.name]["v"]
    found["ringing"] = listen.get_data()[ringing.name]["s_out"]
    maps.stop()
    np.savez(sys.argv[1], **found)


if __name__ == "__main__":
    main()
