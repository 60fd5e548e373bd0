import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss
from torch import nn

from faultwise.config.schema import Training
from faultwise.config.sources import configure
from faultwise.dataset.listing import list_labelled
from faultwise.dataset.samples import load_samples
from faultwise.dataset.splits import split
from faultwise.decision.calibration import Calibration, balancing_weights
from faultwise.members.network.training import features, store
from faultwise.members.network.training.learner import Learner
from faultwise.members.network.training.loop import History, fine_tune
from faultwise.members.network.training.losses import smoothed_loss
from faultwise.members.network.training.regularizers import make_optimizer
from faultwise.sensors.kinds import fit_sensor
from faultwise.tracker import Tracker
from faultwise.workflow import train as stages
from faultwise.workflow.additions import examine


def test_the_smoothed_loss_is_least_at_the_closed_form():
    gaps = torch.linspace(3, 6, 3001, dtype=torch.float64)
    logits = torch.cat([gaps[:, None], torch.zeros(len(gaps), 9)], 1)
    losses = smoothed_loss(logits, torch.zeros(len(gaps), dtype=torch.long), 0.1)
    assert gaps[losses.argmin()].item() == pytest.approx(4.394, abs=1e-3)
    assert losses.min().item() == pytest.approx(0.5448, abs=1e-4)


def test_smoothing_keeps_its_optimum_under_imbalance():
    labels = np.repeat([0, 1], [95, 5])
    logits = torch.log(torch.tensor([[0.9, 0.1], [0.1, 0.9]], dtype=torch.float64))[labels].requires_grad_()
    (smoothed_loss(logits, torch.tensor(labels), 0.1) @ torch.tensor(balancing_weights(labels))).backward()
    assert logits.grad.abs().max() < 1e-12


def test_weights_decay_and_biases_and_norms_do_not():
    net = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2), nn.LayerNorm(2), nn.Linear(2, 2))
    for parameter in net.parameters():
        nn.init.ones_(parameter).grad = torch.zeros_like(parameter)
    make_optimizer(net, Training(learning_rate=0.1, weight_decay=0.5)).step()
    assert {name for name, value in net.named_parameters() if (value < 1).any()} == {"0.weight", "3.weight"}


@pytest.mark.parametrize(("patience", "stopped", "kept"), [(2, 4, 2), (3, 6, 5), (0, 6, 6)])
def test_early_stopping_waits_for_its_patience(patience, stopped, kept):
    history = History([], patience)
    for loss in [0.9, 0.5, 0.6, 0.7, 0.4, 0.8]:
        if not history.out_of_patience:
            history.epochs.append({"held_out_loss": loss})
    assert (len(history.epochs), history.kept) == (stopped, kept)


def trained(plates, tiny, **settings):
    config = configure(tiny, {"data.kind": "image"}, settings)
    frames, labels = plates(45)
    samples = load_samples(list_labelled(frames, config.data, labels), config.data, Tracker())
    return stages.train(examine(samples, [], config.decision, Tracker()), config, Tracker())


def test_the_same_seed_gives_the_same_model_also_from_disk_and_on_more_cores(plates, tiny, monkeypatch):
    physics = {"noise_k": 0.5, "placement": 0.05, "symmetry": "mirror-y"}
    first, other = (trained(plates, tiny, seed=seed, physics=physics).model.model_id for seed in (0, 1))
    monkeypatch.setattr(store, "MEMORY_BYTES", 20_000)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert first == trained(plates, tiny, seed=0, physics=physics).model.model_id != other


@pytest.mark.parametrize("depth", [0, 1, "all"])
def test_the_network_alone_learns_at_every_depth(plates, tiny, depth):
    result = trained(
        plates,
        tiny,
        network={"depth": depth},
        ensemble={"descriptors": False},
        physics={"noise_k": 0.5, "symmetry": "mirror-y"},
        training={"epochs": 6},
    )
    frames, labels = plates(60, seed=1)
    assert np.mean(result.model.predict(frames).label == labels) > 0.85


def test_random_labels_are_not_learned_out_of_fold(plates, tiny):
    result = trained(lambda count: plates(150, contrast=0), tiny)
    assert result.held_out.figures["auroc"]["value"] < 0.67


def test_early_stopping_restores_the_weights_of_the_best_epoch(plates, tiny):
    settings = {"training.epochs": 12, "training.mixed_precision": False, "training.learning_rate": 0.01}
    config = configure(tiny, settings)
    frames, labels = plates(45, contrast=0)
    samples = load_samples(list_labelled(frames, config.data, labels), config.data, Tracker())
    folds = split(samples.labels, samples.groups, samples.classes.names, 3, 0)
    augmentation = fit_sensor(samples, config)
    shared = features.Features.of(samples, augmentation, config, Tracker())
    tuned = fine_tune(shared, folds, config, Tracker())
    held = samples.labels[np.concatenate([fold.held for fold in folds])]
    calibrated = torch.tensor(Calibration.fit(tuned.logits, held).evidence(tuned.logits)).softmax(1)
    loss = log_loss(held, calibrated, sample_weight=balancing_weights(held))
    assert tuned.history.kept == len(tuned.history.epochs) - 3
    assert loss == pytest.approx(min(epoch["held_out_loss"] for epoch in tuned.history.epochs))


@pytest.mark.parametrize(("defects", "steps"), [(15, 24), (45, 53)])
def test_an_epoch_grows_with_the_defects_that_there_are_to_learn_from(plates, tiny, defects, steps):
    config = configure(tiny, {"training.batch_size": 4})
    labels = ["spot"] * defects + ["good"] * (144 - defects)
    samples = load_samples(list_labelled(plates(144)[0], config.data, labels), config.data, Tracker())
    fold = split(samples.labels, samples.groups, samples.classes.names, 3, 0)[0]
    augmentation = fit_sensor(samples, config)
    shared = features.Features.of(samples, augmentation, config, Tracker())
    assert Learner(shared, shared.backbone, fold, config).steps == pytest.approx(steps, abs=1)
