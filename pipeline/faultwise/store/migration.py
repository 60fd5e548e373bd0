"""Turns a model of format 1 or 2 into today's form, with the same scores. No other code knows of them."""

import math
from typing import Any

import numpy as np

from faultwise.formats.limits import MAX_VALUES
from faultwise.sensors.image import textures
from faultwise.sensors.image.preparation import LARGEST_AREA, NATIVE_AREA
from faultwise.store.folder import VERSION, Component, Stored

State = dict[str, Any]
MEMBER_KINDS = {"forests": "trees", "linear": "linear"}
VIEWS = [("patches", "farthest"), ("patches", "pooled"), ("levels", "whole")]
HARMLESS = [[-0.3, 0.3], [-0.15, 0.15]]  # drift that these models were never tried on
SIZE_SLACK = 4  # times the estimated sides of the training frames, which were not stored


def migrated(stored: Stored) -> Stored:
    if stored.version == VERSION:
        return stored
    states = {one.role: dict(one.state) for one in stored.components}
    types = {one.role: one.type for one in stored.components}
    members = [
        Component("member", MEMBER_KINDS[one.type], _renamed(one.state, "descriptors", "reads"))
        for one in stored.components
        if one.role == "committee"
    ]
    about: State = stored.about | {"exported": "evidence" in states}
    attachments = dict(stored.attachments)
    if exported := states.get("evidence"):
        attachments[f"evidence-{stored.model_id}.onnx"] = exported["graph"]

    novelty, classes = {"far": 3.0} | states["novelty"], len(states["classes"]["names"])
    if types["preparation"] == "image-preparation":
        _image(states["preparation"], novelty, members, about["config"]["network"]["pixels"])
    else:
        states["preparation"] |= {"unused": [], "worst_symptoms": []}
    members += [_gaussian(novelty, number, classes) for number in range(len(VIEWS))]
    states["novelty"] = {key: novelty[key] for key in ("scores", "limit", "far")}
    states["calibration"]["weights"] = states["calibration"]["weights"] + [0.0] * len(VIEWS)
    network = states["network"] = _network(states["network"])
    folds = len(about["seeds"])
    shape = [folds, network["members"] // folds * network["posterior"], network["classes"]]

    def kept(*roles: str) -> list[Component]:
        return [Component(role, types[role], states[role]) for role in roles]

    nothing = dict.fromkeys(
        (
            "digests",
            "selected",
            "group_digests",
            "evidence",
            "labels",
            "groups",
            "weights",
            "novelty",
            "doubted",
        ),
        np.empty(0, bool),
    )
    components = [
        *kept("classes", "novelty", "policy"),
        Component("fusion", "fusion", {"slopes": [1.0], "biases": []}),
        Component("indicators", "indicators", states["vitals"] | {"harmless": HARMLESS}),
        Component("learned", "training-set", nothing | {"margin": 1.0}),
        Component("input", "input", {"name": "path"}),
        *kept("reading", "preparation", "network", "calibration"),
        Component("member", "network", {"reads": "network", "shape": shape}),
        *members,
    ]
    return Stored(stored.model_id, components, about, attachments)


def _gaussian(novelty: State, number: int, classes: int) -> Component:
    """Novelty held three Gaussians of its own, which are now members without a weight."""
    centre, scale, axes = (novelty[f"{number}.{key}"][None] for key in ("centre", "scale", "axes"))
    state = {"centre": centre[None], "scale": scale[None], "axes": axes, "bend": 0.0, "classes": classes}
    state |= {"median": float(novelty["centre"][number]), "spread": float(novelty["spread"][number])}
    return Component("member", "gaussian", state | dict(zip(("reads", "view"), VIEWS[number], strict=True)))


def _network(state: State) -> State:
    renamed = {name.replace("draws", "posterior"): value for name, value in state.items()}
    return renamed | {"cut": state["cut"] | {"reads_trunk": False}}


def _image(preparation: State, novelty: State, members: list[Component], pixels: int | None) -> None:
    area = math.prod(preparation["size"])
    zoom = (
        MAX_VALUES if pixels or area > 0.9 * LARGEST_AREA else SIZE_SLACK * max(1, area / NATIVE_AREA) ** 0.5
    )
    preparation["sides"] = [[0, 0], [round(side * zoom) for side in preparation["size"]]]
    preparation |= {"clipped": 1.0, "stride": 1, "line_gain": 1.5 * preparation.pop("keeps_lines", False)}
    if not preparation.pop("textures", False):
        # Format 1 had no textures. They follow its descriptors, and get no weight.
        _widen(novelty, {"2.centre": 0, "2.scale": np.inf, "2.axes": 0})
        for member in members:
            _widen(member.state, {"usual": 0, "centre": 0, "spread": np.inf, "weights": 0})


def _widen(state: State, fills: dict[str, float]) -> None:
    for name in fills.keys() & state.keys():
        padding = [(0, 0)] * state[name].ndim
        padding[name == "weights"] = (0, len(textures.names()))  # weights have the folds first
        state[name] = np.pad(state[name], padding, constant_values=fills[name])


def _renamed(state: State, old: str, new: str) -> State:
    return {new if name == old else name: value for name, value in state.items()}
