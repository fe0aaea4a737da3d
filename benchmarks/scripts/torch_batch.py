"""A classifier and its samples, in the current folder: torch_batch.py draw|run NETWORK SAMPLES"""

import sys

import nir
import numpy as np
import torch

from benchmarks.batch import NETWORKS, counts, drawn

action, name, count = sys.argv[1:]
if action == "draw":
    model, graph, samples = drawn(name, int(count))
    torch.save(dict(model.named_parameters()), "weights.pt")
    nir.write("model.nir", graph)
    np.save("samples.npy", samples.reshape(*samples.shape[:2], -1))
else:
    (model, shape), samples = NETWORKS[name](), np.load("samples.npy")
    model.load_state_dict(torch.load("weights.pt"), strict=False)
    print(counts(model, samples.reshape(*samples.shape[:2], *shape), 250).argmax(axis=1))
