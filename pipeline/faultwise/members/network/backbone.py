"""Cuts any timm model into a frozen trunk and the blocks that members fine-tune."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import timm
import torch
import torch.nn.functional as F
from huggingface_hub import try_to_load_from_cache
from torch import fx, nn

from faultwise.config import schema as config
from faultwise.errors import InputError

DEFAULT_STRIDE = 16  # later stages cost more, and know more about ImageNet's classes than about surfaces
MEASURED_EXITS = {"resnet18": "layer3.0"}  # as accurate as the whole third stage, at half the cost


@dataclass(frozen=True)
class Cut:
    """What it takes to build the same trunk and blocks again."""

    architecture: str
    shape: list[int]  # of a picture: channels, height, width
    exit: str | None
    depth: int | Literal["all"]
    reads_trunk: bool  # whether the head also reads the trunk's output, where that ends a stage
    licence: str | None = None  # of the pretrained weights
    deep_patches: bool = (
        False  # whether patches also hold the frozen blocks' output, which costs a member's time
    )


@dataclass(frozen=True)
class Backbone:
    cut: Cut
    trunk: nn.Module  # pictures to features
    blocks: nn.Sequential  # features to one or two maps of batch × rows × columns × channels
    widths: list[int]  # those channels
    whole: bool  # the trunk holds no layer
    grid: tuple[int, ...]  # the rows and columns of the finest map
    padded: tuple[int, ...]  # the height and width that the layers see

    def patches(self, features: torch.Tensor) -> torch.Tensor:
        """The trunk's output as batch × patches × channels. Without a trunk, these are squares of pixels."""
        if self.whole:
            return F.unfold(features, 8, stride=8).transpose(1, 2)
        patches = self.blocks[-1](features)[0]
        if self.cut.deep_patches:
            coarse = self.blocks(features)[-1].permute(0, 3, 1, 2)
            fine = F.interpolate(coarse, [int(side) for side in patches.shape[1:3]], mode="bilinear")
            patches = torch.cat([patches, fine.permute(0, 2, 3, 1)], -1)
        return patches.flatten(1, 2)


def pretrained_backbone(settings: config.Network, shape: list[int], deep_patches: bool = False) -> Backbone:
    name = settings.backbone
    if ":" not in name and not timm.is_model(name):
        raise InputError(f"network.backbone: timm has no model {name}. `timm.list_models()` lists them.")
    if settings.weights and not Path(settings.weights).is_file():
        raise InputError(f"network.weights: {settings.weights} does not exist.")
    if settings.weights and Path(settings.weights).suffix != ".safetensors":
        raise InputError("network.weights must be a .safetensors file: other formats can hold program code.")
    try:
        file = settings.weights or _cached_weights(name)
        overlay = {"file": file, "custom_load": False} if file else None
        model = _create(name, shape, pretrained=settings.pretrained, pretrained_cfg_overlay=overlay)
    except Exception as error:  # the hub, the file and timm each have their own kinds
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"The weights of {name} could not be loaded ({cause}). Train once with internet access, or fetch "
            f"model.safetensors from huggingface.co/timm/{name} and pass --set network.weights=FILE."
        ) from error
    about = model.pretrained_cfg
    licence = about.get("license") if settings.pretrained and not settings.weights else None
    last = settings.exit or MEASURED_EXITS.get(about["architecture"])
    deep_patches &= settings.depth not in (0, "all")
    return _split(model, Cut(about["architecture"], shape, last, settings.depth, True, licence, deep_patches))


def blank_backbone(cut: Cut) -> Backbone:
    """The same layers without their weights, and without the network."""
    if not timm.is_model(cut.architecture) or ":" in cut.architecture:
        raise InputError(f"The installed timm has no model {cut.architecture}. Upgrade timm.")
    return _split(_create(cut.architecture, cut.shape, pretrained=False), cut)


def _cached_weights(name: str) -> str | None:
    """Asking the hub whether weights are current takes seconds where it cannot be reached."""
    repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None) if ":" not in name else None
    found = repository and try_to_load_from_cache(repository, "model.safetensors")
    return found if isinstance(found, str) else None


def _create(name: str, shape: list[int], **options: Any) -> Any:
    if getattr(timm.get_pretrained_cfg(name.partition(".")[0]), "fixed_input_size", False):
        outline = timm.create_model(name, device="meta")
        options["img_size"] = _padded(shape, outline.feature_info[-1]["reduction"])
        if getattr(outline, "dynamic_img_size", False):
            options["dynamic_img_size"] = False  # which cannot be traced
    return timm.create_model(name, in_chans=shape[0], **options).eval()


def _padded(shape: list[int], stride: int) -> tuple[int, ...]:
    return tuple(side + -side % stride for side in shape[1:])


class _BlockTracer(fx.Tracer):
    """Records a model's forward pass down to its blocks, and not inside them."""

    traced_func_name = "forward_features"

    def __init__(self, stages: list[str]) -> None:
        super().__init__()
        self.stages = stages
        self.outputs: dict[str, Any] = {}

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        holds_stage = any(stage.startswith(f"{module_qualified_name}.") for stage in self.stages)
        return not (holds_stage or type(m) is nn.Sequential or hasattr(m, "blocks"))

    def call_module(self, m: nn.Module, forward: Any, args: Any, kwargs: Any) -> Any:
        output = super().call_module(m, forward, args, kwargs)
        self.outputs[self.path_of_module(m)] = getattr(output, "node", None)
        return output


def _split(model: Any, cut: Cut) -> Backbone:
    stages = {stage["module"]: stage["reduction"] for stage in getattr(model, "feature_info", ())}
    try:
        trunk, blocks = _trace(model, stages, cut)
    except (fx.proxy.TraceError, TypeError, LookupError, RuntimeError):
        # A model that cannot be traced is one block.
        trunk, blocks = nn.Identity(), _Features(model)
        if cut.depth == 0:
            trunk, blocks = blocks, trunk
    grid = getattr(getattr(model, "patch_embed", None), "grid_size", None)
    arranged = nn.Sequential(blocks, _Patches(grid, getattr(model, "output_fmt", "") == "NHWC")).eval()
    # The least padding that the model accepts.
    for stride in sorted({stride for stride in stages.values() if stride > DEFAULT_STRIDE / 2} | {32}):
        padded = nn.Sequential(_Pad(_padded(cut.shape, stride)), trunk).eval()
        with suppress(RuntimeError, AssertionError), torch.no_grad():
            maps = arranged(padded(torch.zeros(1, *cut.shape)))
            widths, whole = [patches.shape[-1] for patches in maps], not list(trunk.parameters())
            return Backbone(
                cut, padded, arranged, widths, whole, maps[0].shape[1:3], _padded(cut.shape, stride)
            )
    raise InputError(
        f"{cut.architecture} does not take pictures of {cut.shape[1]}×{cut.shape[2]} pixels. "
        "Choose another network.backbone, or a larger network.pixels."
    )


def _trace(model: nn.Module, stages: dict[str, int], cut: Cut) -> tuple[nn.Module, nn.Module]:
    tracer = _BlockTracer(list(stages))
    nodes = list(tracer.trace(model).nodes)
    if cut.exit and not tracer.outputs.get(cut.exit):
        raise InputError(
            f"network.exit: {cut.architecture} has no block {cut.exit}. Try {', '.join(stages)}."
        )
    name = cut.exit or [name for name, stride in stages.items() if stride <= DEFAULT_STRIDE][-1]
    end = tracer.outputs[name] or nodes[-1].args[0]
    start = _boundary(model, nodes[0], end, cut.depth)
    # The head also reads the stage before: its finer grid shows smaller defects.
    reached = _ancestors(end, stop=start) - {end, None if cut.reads_trunk else start}
    earlier = [node for node in map(tracer.outputs.get, stages) if node in reached]
    return _between(model, nodes[0], start, start), _between(model, start, end, [*earlier[-1:], end])


def _boundary(model: nn.Module, source: fx.Node, end: fx.Node, depth: int | str) -> fx.Node:
    """The last node that everything passes through and that has at least `depth` blocks after it."""
    if isinstance(depth, str):
        return source
    for node in sorted(_ancestors(end), reverse=True):
        after = _ancestors(end, stop=node) - {node}
        layers = [model.get_submodule(str(later.target)) for later in after if later.op == "call_module"]
        if source not in after and sum(bool(list(layer.parameters())) for layer in layers) >= depth:
            return node
    return source


def _ancestors(end: fx.Node, stop: fx.Node | None = None) -> set[fx.Node]:
    found, waiting = set(), [end]
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += [] if node is stop else node.all_input_nodes
    return found


def _between(model: nn.Module, start: fx.Node, end: fx.Node, result: Any) -> nn.Module:
    graph = fx.Graph()
    copies = {start: graph.placeholder("x")}
    for node in sorted(_ancestors(end, stop=start) - {start}):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(fx.node.map_arg(result, copies.__getitem__))
    with warnings.catch_warnings(action="ignore"):
        return fx.GraphModule(model, graph)


class _Features(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.model.forward_features(pictures)


class _Pad(nn.Module):
    """Many backbones drop the pixels that do not fill a patch."""

    def __init__(self, size: tuple[int, ...]) -> None:
        super().__init__()
        self.size = size

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        rows, columns = self.size[0] - pictures.shape[2], self.size[1] - pictures.shape[3]
        return F.pad(pictures, (0, columns, 0, rows), "replicate") if rows or columns else pictures


class _Patches(nn.Module):
    """Any backbone's outputs as batch × rows × columns × channels."""

    def __init__(self, grid: tuple[int, int] | None, channels_last: bool) -> None:
        super().__init__()
        self.grid, self.channels_last = grid, channels_last

    def forward(self, outputs: torch.Tensor | list[torch.Tensor]) -> list[torch.Tensor]:
        return [self._arrange(output) for output in (outputs if isinstance(outputs, list) else [outputs])]

    def _arrange(self, output: torch.Tensor) -> torch.Tensor:
        if output.ndim == 4:
            return output if self.channels_last else output.permute(0, 2, 3, 1)
        if self.grid is None or self.grid[0] * self.grid[1] > output.shape[1]:
            return output[:, None]
        tokens = output[:, -self.grid[0] * self.grid[1] :]  # class tokens come first
        return tokens.reshape(-1, *self.grid, tokens.shape[2])  # unflatten would fix the batch size in ONNX
