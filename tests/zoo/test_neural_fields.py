import numpy as np
import pytest
from scipy.signal import correlate2d

import neurochip as nc
from neurochip.zoo.experiment import Trial
from neurochip.zoo.fields import attention, networks, saccades, scenes, search
from neurochip.zoo.fields.camera import TASKS, Camera, bars, scattered
from neurochip.zoo.fields.coincidence import shifter
from neurochip.zoo.fields.maps import blobs, centre_of_mass
from neurochip.zoo.fields.pictures import film
from neurochip.zoo.sessions import at_rest

FLOAT = Trial("float")


def test_the_tracking_field_follows_its_equation():
    network = networks.tracking_field("distractors", steps=150, size=20)
    cells = 2 * np.indices((20, 20)).reshape(2, -1).T
    squares = ((cells[:, None] - cells) ** 2).sum(axis=2)
    weights = 4 * (np.exp(-squares / 32) - 0.5 * np.exp(-squares / 3200))
    field = np.zeros(400)
    for frame in network.currents[0].amplitudes:
        field = np.clip(field + 0.05 / 0.75 * (-field + (weights @ field + frame) / 12), 0, 1)
    found = nc.run(network, engine="float").trace("focus", "y").values[-1]
    assert field.max() > 0.2
    assert found == pytest.approx(field, abs=1e-9)


@pytest.mark.parametrize(("condition", "target"), [("noise", "spinnaker"), ("saliency", "loihi2")])
def test_a_small_field_tracks_on_a_chip_and_its_input_does_not(condition, target):
    network = networks.tracking_field(condition, steps=800, size=20, pool=2)
    focus = nc.run(network, target=target, threads=1).trace("focus", "y").values[1:]
    places = centre_of_mass(np.stack([focus, network.currents[0].amplitudes]))
    field, raw = np.linalg.norm(places - scenes.tracked(np.arange(800)), axis=2)[:, 200:].max(1)
    assert field < 0.3 < raw


@pytest.mark.parametrize("aim", [(0.4, -0.2), (-0.13, 0.31)])
def test_coincidence_units_give_the_correlation_of_memory_and_focus(aim):
    item = np.array([0.05, 0.5])
    memory, focus = (np.clip(3 * blobs(np.array(x), 0.12) - 1.1, 0, 1) for x in (item, aim))
    maps = {"memory": memory, "focus": focus, "foreseen": 0.0}
    units, wiring = shifter("memory", "focus", "foreseen", 40, 0.0, 1)
    units += [nc.Population(x, 1600, nc.Rate(tau=0, bias=y)) for x, y in maps.items()]
    found = nc.run(nc.Network(units, wiring), 10.0, engine="float").trace("foreseen", "y").values
    exact = 0.05 * correlate2d(memory.reshape(40, 40), focus.reshape(40, 40))
    assert centre_of_mass(found[-1]) == pytest.approx(item - aim, abs=0.02)
    assert found.max() == pytest.approx(exact.max(), rel=0.2)


@pytest.mark.parametrize("experiment", [attention, saccades])
def test_each_stimulus_is_visited_once_and_the_control_returns(experiment):
    outcome = experiment.perform(FLOAT, runs=1, substeps=1)
    scores = outcome.scores
    assert (scores["once"], scores["remembered"]) == (100, 3)
    assert (scores["cut once"], scores["cut revisits"]) == (0, 100)


def test_a_feature_pops_out_and_a_conjunction_does_not():
    session = at_rest(FLOAT, networks.search_fields(overt=False, substeps=1))

    def searched(task, target, cue=None):
        rng, wanted = np.random.default_rng(0), np.array(TASKS[task][0])
        camera = Camera(scattered(3, rng), bars(task, 3, target), rng)
        return search.search(session.copy(), camera, wanted, cue or wanted, False, 1)

    def shifts(task, cue=None):
        runs = [searched(task, target, cue) for target in range(3)]
        assert all(run.found for run in runs)
        return sorted(len(run.path) for run in runs)

    assert shifts("colour") == [1, 1, 1]
    assert shifts("conjunction") == shifts("colour", cue=[1, 1, 1, 1]) == [1, 2, 3]
    figure = film({"float": searched("orientation", 0).pictures})
    assert sum(len(ax.images) for ax in figure.axes) == 3


@pytest.mark.parametrize("given", [{"condition": "fog"}, {"size": 3}, {"steps": 0}, {"size": 9.5}])
def test_a_bad_parameter_is_named(given):
    with pytest.raises(nc.ModelError, match=next(iter(given))):
        networks.tracking_field(**given)
