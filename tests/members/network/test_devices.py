"""GPUs are simulated here, by fake tensors and by stand-ins for torch's and Ray's own calls."""

import socket
import sys
from unittest.mock import MagicMock

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode

import faultwise
from faultwise import InputError
from faultwise.members.network import devices, layers
from faultwise.members.network.head import Head
from faultwise.members.network.training.pretraining import DETAIL, masked_loss
from faultwise.workflow.cluster import Cluster, connect


def switches():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    return cudnn.benchmark, cudnn.deterministic, cudnn.conv.fp32_precision, matmul.fp32_precision


@pytest.mark.parametrize(("device", "strides"), [("cpu", (60, 1, 15, 3)), ("mps", (60, 20, 5, 1))])
def test_channels_come_last_except_on_mps(device, strides):
    elsewhere = type("Elsewhere", (torch.Tensor,), {"device": torch.device(device)})
    for layout in (torch.channels_last, torch.contiguous_format):
        tensor = torch.empty(2, 3, 4, 5, memory_format=layout).as_subclass(elsewhere)
        assert devices.laid_out(tensor).stride() == strides


def test_areas_are_pooled_on_the_cpu(monkeypatch):
    seen, interpolate = [], F.interpolate
    monkeypatch.setattr(
        F, "interpolate", lambda x, *a, **k: seen.append(x.device.type) or interpolate(x, *a, **k)
    )
    with FakeTensorMode():
        pictures = torch.empty(2, 1, 30, 50, device="meta")
        loss = masked_loss(pictures, pictures, torch.empty(2, 2, 3, DETAIL**2, device="meta"))
    assert set(seen) == {"cpu"} and loss.device.type == "meta"


def test_a_card_without_kernels_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", MagicMock(side_effect=RuntimeError("no kernel image is available")))
    assert devices.pick_device().type == "cpu"
    with pytest.raises(InputError, match="auto or cpu"):
        devices.pick_device("cuda")
    torch.ones.side_effect = None
    assert devices.pick_device().type == "cuda"


@pytest.mark.parametrize(
    ("setting", "present", "used"),
    [("cpu", "cuda", "cpu"), ("cuda", "cuda", "cuda"), ("auto", "mps", "mps"), ("cuda", "cpu", "cpu")],
)
def test_a_network_moves_to_the_named_device_if_it_is_there(model, monkeypatch, setting, present, used):
    network = model.in_torch().main.network
    for module in (devices, layers):
        monkeypatch.setattr(module, "works", lambda name: name in (present, "cpu"))
    monkeypatch.setattr(layers, "place", MagicMock())
    network.on(setting)
    layers.place.assert_called_once_with(network, torch.device(used))


@pytest.fixture
def own_switches():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = switches()
    cudnn.benchmark, cudnn.conv.fp32_precision, matmul.fp32_precision = True, "ieee", "tf32"
    yield
    cudnn.benchmark, cudnn.deterministic, cudnn.conv.fp32_precision, matmul.fp32_precision = before


def test_members_run_in_full_precision_and_switches_come_back(folders, tiny, monkeypatch, own_switches):
    before, seen, pooled = switches(), set(), Head.pooled

    def watched(member, features):
        if not torch.jit.is_tracing():
            seen.add(switches())
        return pooled(member, features)

    monkeypatch.setattr(Head, "pooled", watched)
    faultwise.train(folders, config=tiny | {"training.epochs": 1}, track=False, verbose=False)
    assert seen == {(False, True, "ieee", "ieee")} and switches() == before
    with pytest.raises(ZeroDivisionError), devices.repeatable():
        raise ZeroDivisionError
    assert switches() == before


@pytest.mark.parametrize(("gpus", "wanted", "given"), [(2, True, 1), (2, False, 0), (0, True, 0)])
def test_a_ray_task_has_a_gpu_of_its_own_or_sees_none(gpus, wanted, given):
    ray = MagicMock(**{"cluster_resources.return_value": {"CPU": 8, "GPU": gpus}})
    Cluster(ray).start(print, None, gpu=wanted)
    asked = ray.remote().options.call_args.kwargs
    assert asked.get("num_gpus", 0) == given
    assert given or asked["runtime_env"]["env_vars"]["CUDA_VISIBLE_DEVICES"] == ""


def test_a_machine_outside_the_cluster_is_told_at_once(monkeypatch):
    ray = MagicMock(**{"is_initialized.return_value": False, "cluster_resources.return_value": {}})
    ray._private.services.find_gcs_addresses.return_value = set()
    monkeypatch.setitem(sys.modules, "ray", ray)
    with socket.create_server(("127.0.0.1", 0)) as head:
        address = f"127.0.0.1:{head.getsockname()[1]}"
        with pytest.raises(InputError, match="ray://HOST"), connect(address):
            pass
        ray.init.assert_not_called()
        with connect(f"ray://{address}"):
            assert ray.init.call_args.args == (f"ray://{address}",)
