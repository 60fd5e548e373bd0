"""A model to its folder's components, and back."""

import pkgutil
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from faultwise.card import ModelCard
from faultwise.errors import InputError
from faultwise.input import Input
from faultwise.members.ensemble import Ensemble
from faultwise.members.kinds import member_kinds
from faultwise.model import Model
from faultwise.store import folder
from faultwise.store.folder import Component, Stored
from faultwise.store.migration import migrated

# By name, so that a model imports only what it uses. A manifest can name only these, and the kinds of member.
TYPES = {
    "classes": "faultwise.dataset.classes:Classes",
    "reading": "faultwise.config.schema:Data",
    "image-preparation": "faultwise.sensors.image.preparation:ImagePreparation",
    "sequence-preparation": "faultwise.sensors.sequence.preparation:SequencePreparation",
    "signal-preparation": "faultwise.sensors.signal.preparation:SignalPreparation",
    "numbers-preparation": "faultwise.sensors.numbers:NumbersPreparation",
    "fusion": "faultwise.decision.fusion:Fusion",
    "network": "faultwise.members.network.layers:Layers",
    "compiled-network": "faultwise.members.network.runtime:CompiledNetwork",
    "calibration": "faultwise.decision.calibration:Calibration",
    "novelty": "faultwise.decision.novelty:Novelty",
    "indicators": "faultwise.decision.drift:Indicators",
    "policy": "faultwise.decision.policy:Policy",
    "training-set": "faultwise.decision.selection:TrainingSet",
}
ROLES = ("classes", "fusion", "novelty", "indicators", "policy", "learned")
INPUT, MEMBER = "input", "member"  # an input's own components follow it


def identify(model: Model) -> str:
    """From all that decides, the rounding included, so that one id means one decision."""
    return folder.fingerprint(_components(model))


def save_model(model: Model, path: Path) -> None:
    folder.save(path, Stored(model.model_id, _components(model), model.about, model.attachments))


def load_model(path: Path) -> Model:
    stored = migrated(folder.load(path))
    starts = [position for position, one in enumerate(stored.components) if one.role == INPUT]
    shared, *each = (stored.components[start:end] for start, end in pairwise([0, *starts, None]))
    return Model(
        **{one.role: _built(one, path) for one in shared},
        inputs=[_input(components, path) for components in each],
        card=ModelCard.model_validate(stored.about),
        model_id=stored.model_id,
        attachments=stored.attachments,
    )


def check_exportable(path: Path) -> None:
    folder.check_writable(path)
    if (path / folder.MANIFEST).exists():
        with suppress(InputError):
            if migrated(folder.load(path)).about.get("exported"):
                return
        raise InputError(
            f"{path} holds a trained model, which an export never replaces. Choose another --out."
        )


def check_same_training(path: Path, model: Model) -> None:
    """New limits may replace the same model under other limits, and no other."""
    folder.check_writable(path)
    other = load_model(path) if (path / folder.MANIFEST).exists() else model
    if [one.ensemble.calibration for one in other.inputs] != [
        one.ensemble.calibration for one in model.inputs
    ]:
        raise InputError(f"{path} holds another model, which new limits never replace. Choose another --out.")


def _components(model: Model) -> list[Component]:
    components = _described({role: getattr(model, role) for role in ROLES})
    for one in model.inputs:
        roles = {"reading": one.reading, "preparation": one.preparation, "network": one.network}
        components += [Component(INPUT, INPUT, {"name": one.name})]
        components += _described(roles | {"calibration": one.ensemble.calibration})
        components += [Component(MEMBER, member.kind, vars(member)) for member in one.ensemble.members]
    return components


def _described(roles: dict[str, Any]) -> list[Component]:
    names = {location: name for name, location in TYPES.items()}
    return [
        Component(
            role,
            names[f"{type(one).__module__}:{type(one).__name__}"],
            getattr(one, "state", vars(one).copy)(),
        )
        for role, one in roles.items()
        if one is not None
    ]


def _input(components: list[Component], path: Path) -> Input:
    built = [(one.role, _built(one, path)) for one in components[1:]]
    roles: dict[str, Any] = {"network": None} | {role: value for role, value in built if role != MEMBER}
    ensemble = Ensemble([value for role, value in built if role == MEMBER], roles.pop("calibration"))
    return Input(components[0].state["name"], **roles, ensemble=ensemble)


def _built(component: Component, path: Path) -> Any:
    known = member_kinds() if component.role == MEMBER else TYPES
    if component.type not in known:
        raise InputError(f"{path} has a component of the newer type {component.type}. Upgrade faultwise.")
    kind: Any = known[component.type]
    kind = pkgutil.resolve_name(kind) if isinstance(kind, str) else kind
    return getattr(kind, "restore", kind)(**component.state)
