"""The settings that may still change once a model is trained."""

from dataclasses import replace

from faultwise.config.schema import SHARED_READING, Data
from faultwise.config.sources import ConfigSource, configure, flatten, stated
from faultwise.errors import InputError
from faultwise.model import Model

SPOT_CHECKS = "decision.spot_check_rate"  # the one setting beside `data` that prediction may change


def reading_as(model: Model, *sources: ConfigSource) -> Model:
    """The model, reading files under other `data` settings. The rest was fixed in training."""
    given, trained = stated(*sources), flatten(model.card.config.model_dump())
    wanted = flatten(configure(given).model_dump())
    for key in given:
        fixed = key in trained and (
            key in ("data.kind", "data.region", "data.numbers") or not key.startswith(("data.", SPOT_CHECKS))
        )
        if fixed and wanted[key] != trained[key]:
            way = "use `faultwise limits`" if key.startswith("decision.") else "train again"
            raise InputError(f"{key} was {trained[key]} in training. To change it, {way}.")
    changes = {key.removeprefix("data."): wanted[key] for key in given if key.startswith("data.")}
    if SPOT_CHECKS in given:
        decision = model.card.config.decision.model_copy(update={"spot_check_rate": wanted[SPOT_CHECKS]})
        config = model.card.config.model_copy(update={"decision": decision})
        model = replace(model, card=model.card.model_copy(update={"config": config}))
    main = replace(model.main, reading=Data(**model.main.reading.model_dump() | changes))
    # How numbers and text are written is a matter of the computer that wrote the files, and so of all inputs.
    written = {key: value for key, value in changes.items() if key in SHARED_READING}
    further = [replace(one, reading=one.reading.model_copy(update=written)) for one in model.inputs[1:]]
    return replace(model, inputs=[main, *further])
