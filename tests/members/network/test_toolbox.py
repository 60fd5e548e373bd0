import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch import nn

import faultwise
from faultwise.config.schema import Training
from faultwise.decision.combining import combine
from faultwise.members.network.training import posterior, regularizers
from faultwise.members.network.training.learner import bootstrap
from faultwise.members.network.training.pretraining import contrastive_loss, masked_loss


def descend(optimizer, decay=0.0, l2=0.0):
    torch.manual_seed(0)
    net, x, y = nn.ModuleDict({"blocks": nn.Linear(3, 1)}), torch.randn(20, 3), torch.randn(20, 1)
    settings = Training(optimizer=optimizer, momentum=0, learning_rate=0.1, weight_decay=decay)
    stepper = regularizers.make_optimizer(net, settings)
    for _ in range(30):
        stepper.zero_grad()
        penalty = regularizers.penalty([net.blocks.weight], 0, l2)
        ((net.blocks(x) - y).square().mean() + penalty).backward()
        stepper.step()
    return net.blocks.weight.detach()


def test_decay_equals_an_l2_penalty_under_sgd_and_not_under_adam():
    rate, shrink = 0.1, 0.05
    for optimizer, equal in (("sgd", True), ("adamw", False)):
        decayed, penalised = (
            descend(optimizer, decay=shrink / rate),
            descend(optimizer, l2=shrink / (2 * rate)),
        )
        assert torch.allclose(decayed, penalised, atol=1e-6 if equal else 1e-2) == equal


def test_an_l1_penalty_soft_thresholds():
    layer, target = nn.Linear(4, 1), torch.tensor([[1.0, -0.5, 0.1, -0.05]])
    for rate in np.geomspace(0.1, 1e-4, 400):
        layer.zero_grad()
        ((layer.weight - target).square().sum() / 2 + regularizers.penalty([layer.weight], 0.2, 0)).backward()
        layer.weight.data -= rate * layer.weight.grad
    torch.testing.assert_close(layer.weight.data, torch.tensor([[0.8, -0.3, 0, 0]]), atol=5e-3, rtol=0)
    assert regularizers.sparsity(layer) == 0.5


def test_input_noise_on_a_line_adds_its_closed_form():
    torch.manual_seed(0)
    x, y, slope, sigma = torch.linspace(0, 1, 12), torch.randn(12), 1.7, 0.3
    clean = (0.2 + slope * x - y).square().sum()
    noisy = (0.2 + slope * regularizers.with_noise(x.expand(400_000, 12), sigma) - y).square().sum(1).mean()
    assert (noisy - clean).item() == pytest.approx(12 * sigma**2 * slope**2, rel=0.02)


def test_the_adversarial_step_is_the_worst_case_of_a_linear_loss():
    weights, x = torch.tensor([2.0, -3, 0.5]), torch.randn(3)
    moved = regularizers.adversarial(x, lambda inputs: inputs @ weights, 0.1)
    assert ((moved - x) @ weights).item() == pytest.approx(0.1 * 5.5, rel=1e-5)


def test_weight_noise_has_its_size_and_leaves_no_trace():
    weight = nn.Parameter(3 * torch.randn(200, 200))
    before = weight.detach().clone()
    with regularizers.noisy_weights([weight], 0.1):
        assert (weight - before).std().item() == pytest.approx(0.3, rel=0.03)
    assert torch.equal(weight, before)


def test_a_bootstrap_holds_63_percent_of_the_samples():
    rows, labels = np.arange(10_000, 30_000), (np.arange(30_000) % 10 == 0).astype(int)
    drawn = bootstrap(rows, labels, 0)
    assert len(set(drawn)) / len(rows) == pytest.approx(1 - 1 / np.e, abs=0.01)
    assert set(drawn) <= set(rows) and labels[drawn].sum() == labels[rows].sum()


def test_laplace_samples_are_narrow_where_there_was_data():
    torch.manual_seed(0)
    classifier, pooled = nn.Linear(2, 2), torch.randn(4000, 2) * torch.tensor([3.0, 0.0])
    classifier.weight.data, classifier.bias.data = torch.tensor([[0, 1.0], [0, -1.0]]), torch.zeros(2)
    margins = posterior.laplace_samples(classifier, pooled, 20_000).diff(dim=1)[:, 0]
    # Logistic regression at p = 1/2: the variance of a coefficient is 1 / (n × 1/4 × E[x²]).
    assert margins[:, 0].var().item() == pytest.approx(4 / (4000 * 9), rel=0.08)
    assert margins[:, 1].var() > 100 * margins[:, 0].var()


def test_self_supervised_losses_at_their_known_values():
    pictures, masks = torch.ones(1, 1, 8, 8), torch.zeros(1, 1, 8, 8)
    masks[..., :4] = 1
    output = torch.tensor([3.0, 100.0]).view(1, 1, 2, 1).expand(1, 2, 2, 16)
    assert masked_loss(pictures, masks, output).item() == 4
    assert contrastive_loss(torch.eye(3), torch.eye(3)).item() == pytest.approx(
        np.log(1 + 4 * np.exp(-5)), rel=1e-4
    )


def test_combination_rules():
    members = np.array([[[0, 1.0]], [[0, 2.0]], [[0, -9.0]]])
    margins = {rule: np.diff(combine(members, rule)).item() for rule in ("mean-logit", "median", "vote")}
    assert margins == {"mean-logit": -2, "median": 1, "vote": 1.5}
    np.testing.assert_allclose(softmax(combine(members, "mean-probability")), softmax(members, -1).mean(0))
    for rule in (*margins, "mean-probability"):
        assert np.diff(combine(members[2:], rule)).item() == pytest.approx(-9)


@pytest.mark.parametrize("settings", [{}, {"ensemble.draws": "laplace"}, {"ensemble.snapshots": 3}])
def test_a_lone_member_has_a_repeatable_disagreement(plates, tiny, settings):
    config = (
        tiny | {"ensemble.members": 1, "ensemble.without": "trees, linear, gaussian, neighbours"} | settings
    )
    faultwise.train(*plates(60), config=config, out="m", track=False, verbose=False)
    frames = plates(12, seed=1, contrast=10)[0]
    together, alone = (faultwise.load("m").predict(some).disagreement for some in (frames, frames[-1:]))
    assert together.max() > 1e-4 and together.iloc[-1] == pytest.approx(alone[0], abs=1e-6)
