import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from sklearn.ensemble import ExtraTreesClassifier

from faultwise import InputError
from faultwise.config.schema import Network
from faultwise.members.kinds.trees import FLOOR, Trees, as_arrays
from faultwise.members.network import layers
from faultwise.members.network.backbone import pretrained_backbone
from faultwise.members.network.compiling import compile_network
from faultwise.members.network.head import Head


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize("depth", [0, 1, 2, "all"])
@pytest.mark.parametrize(
    "name", ["test_resnet", "test_efficientnet", "test_convnext", "test_vit", "test_byobnet"]
)
def test_trunk_and_blocks_together_are_timms_model(name, depth):
    pictures = torch.randn(2, 3, 160, 160)
    reference = timm.create_model(name).eval()
    last = reference.feature_info[2]["module"]
    save_file(reference.state_dict(), "local.safetensors")
    settings = Network(backbone=name, weights="local.safetensors", depth=depth, exit=last)
    backbone = pretrained_backbone(settings, [3, 160, 160])
    seen = []
    reference.get_submodule(last).register_forward_hook(
        lambda module, inputs, output: seen.append(output.clone())
    )
    with torch.no_grad():
        reference(pictures)
        patches = backbone.blocks(backbone.trunk(pictures))[-1]
    expected = seen[0][:, 1:] if name == "test_vit" else seen[0].flatten(2).transpose(1, 2)
    torch.testing.assert_close(patches.flatten(1, 2), expected)
    assert (count(backbone.blocks) == 0) == (depth == 0)
    assert backbone.whole == (depth == "all")


def test_a_transformer_sees_the_last_pixel():
    backbone = pretrained_backbone(Network(backbone="test_vit", pretrained=False), [1, 40, 50])
    pictures = torch.zeros(2, 1, 40, 50)
    pictures[1, 0, -1, -1] = 5
    assert not torch.allclose(*backbone.trunk(pictures))


@pytest.mark.parametrize(("depth", "trainable"), [(0, 2_052), (2, 8_395_780)])
def test_resnet18_has_the_known_number_of_trainable_parameters(depth, trainable):
    backbone = pretrained_backbone(
        Network(backbone="resnet18", pretrained=False, exit="layer4", depth=depth), [3, 64, 64]
    )
    assert count(Head(backbone, "plain", 4)) == trainable


def test_missing_weights_never_become_random_ones():
    with pytest.raises(InputError, match=r"network\.weights=FILE"):
        pretrained_backbone(Network(backbone="test_nfnet"), [3, 64, 64])


def test_training_keeps_the_trunk_and_changes_each_members_blocks(model, tiny):
    pretrained = load_file(tiny["network.weights"])
    trunk = model.in_torch().main.network.trunk[1].state_dict()
    assert torch.equal(trunk["layer1.0.conv1.weight"].cpu(), pretrained["layer1.0.conv1.weight"])
    tuned = [
        member.blocks[0].state_dict()["layer3.0.conv1.weight"].cpu()
        for member in model.in_torch().main.network.members
    ]
    assert len(torch.stack([*tuned, pretrained["layer3.0.conv1.weight"]]).unique(dim=0)) == 4


def test_forests_as_arrays_vote_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    rows, labels, new = (
        rng.normal(size=(80, 6)).astype("f4"),
        rng.integers(3, size=80),
        rng.normal(size=(30, 6)),
    )
    forests = [
        ExtraTreesClassifier(7, min_samples_leaf=2, random_state=seed).fit(rows, labels) for seed in (0, 1)
    ]
    votes = np.exp(Trees("x", rows[0], *as_arrays(forests)).logits(new.astype("f4"))) - FLOOR
    np.testing.assert_allclose(votes, [forest.predict_proba(new) for forest in forests], atol=1e-6)


@pytest.mark.parametrize("name", ["test_efficientnet", "test_convnext", "test_vit"])
def test_other_families_give_the_same_outputs_as_onnx_in_any_batch(name):
    backbone = pretrained_backbone(Network(backbone=name, pretrained=False), [1, 40, 50])
    member = Head(backbone, "spots", 2)
    torch.nn.init.normal_(member.classifier.weight)
    network = layers.Layers(backbone, [member], "spots", 2)
    pictures = np.random.default_rng(0).normal(size=(5, 1, 40, 50)).astype(np.float32)
    compiled = compile_network(network, pictures[:1])
    np.testing.assert_allclose(compiled.run(pictures)[0], network.run(pictures)[0], atol=1e-3)
