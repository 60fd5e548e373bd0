"""A row of predictions, as someone at the machine needs it: the decision, why in a few words, and where."""

import base64
import re
from typing import Any

from faultwise.dataset.part import MAIN, NUMBERS, Part
from faultwise.dataset.samples import still
from faultwise.decision.monitor import DRIFTED, FROZEN, WHERE, Row
from faultwise.formats.frame import Frame
from faultwise.model import EVIDENCE_IN, FRAME, Model
from faultwise.reports.heatmaps import LARGE, draw, explained

UNJUDGED = "unjudged"
# Each maps a pattern to its words, and the first that matches counts.
DOUBTS = {  # about the part
    "unlike most good parts|unlike the training data": "It does not look like the usual parts.",
    "likely a fault": "It probably has a fault.",
    "some signs of a fault": "It shows some signs of a fault.",
    "not clearly enough good": "It is not clearly good.",
    "the class is in doubt": "The kind of fault is not clear.",
}
DISTRUST = {  # of what was recorded. The scores mean nothing then, and nor does the heatmap.
    re.escape(FROZEN): "A sensor sent the same values as for the part before. It may be frozen.",
    re.escape(DRIFTED): "It is held, because the recent parts differ from the usual ones.",
    "its size is": "The {sample} has another size than usual. Check the camera.",
    "clipped|over the camera's range": "The {sample} goes beyond the sensor's range. Check the sensor.",
    "stuck at one value|is noise": "A sensor gives no proper signal. Check it and its cable.",
    "it ends at frame": "The {sample} ends too early.",
    "": "The {sample} is blank or very unusual, and cannot be trusted. Check the sensor and the part.",
}
ERRORS = {
    "several files have this name": "Several files have this name, so it is not clear which is meant.",
    "the file is missing": "A file of this part is missing. Drop its table and all its files together.",
    "` is missing": "A value of this part is missing from its table.",
    "is empty$": "The file is empty. Record the part again.",
    "cut off": "The file is incomplete. Copy it again.",
    "the limit|far larger": "The file holds more than can be judged.",
    "the model|not an? (image|recording)|no channel|region": "This station judges another kind of file.",
    "not numbers|no numbers|are missing": "Too many values are missing from the file. Record the part again.",
    "": "The file cannot be read. Record the part again, or call the engineer.",
}


def shown(model: Model, row: Row, part: Part) -> dict[str, Any]:
    """Only a part that does not pass has a reason and a picture."""
    entry = {"name": row["path"], "decision": row["decision"], "held": row["reason"] == DRIFTED}
    if row["error"]:
        return entry | {"decision": UNJUDGED, "why": _matching(ERRORS, row["error"])}
    if row["decision"] == "pass":
        return entry | {
            "spot": row["spot_check"],
            "why": "Set it aside for a spot check." * row["spot_check"],
        }
    if row["model_id"] != model.model_id:  # which has just taken this one's place
        return entry | {"why": "The model was changed just now, so there is no picture."}
    why = _fault(model, row) if row["decision"] == "reject" else _matching(DOUBTS, row["reason"])
    source = model.input(row.get(EVIDENCE_IN) if why else row["reason"].partition(": ")[0])
    sample = source.read(part)
    one = still(sample)
    noun = "picture" if isinstance(one, Frame) else "recording"
    if why:
        place = None if row[WHERE[0]] is None else (row[WHERE[0]], row[WHERE[1]])
        picture = explained(model, source, sample, model.classes.names.index(row["label"]), place, LARGE)
        spot = _spot(place, one.file_shape) if place and isinstance(one, Frame) else "at"
        frame = f", in frame {row[FRAME]}" if row.get(FRAME) and source.takes_sequences else ""
        told = f"Look {spot} the {_input(model, source.name, noun)}{frame}."
        entry |= {"why": why, "where": told}
    else:
        picture = draw(source, one, None, None, LARGE)
        known = len(model.inputs) == 1 or row["reason"].startswith(source.name)
        named = _input(model, source.name, noun) if known else "data of this part"
        entry |= {"why": _matching(DISTRUST, row["reason"]).format(sample=named)}
    form, content = picture.for_page()
    return entry | {"picture": f"data:image/{form};base64,{base64.b64encode(content).decode()}"}


def _matching(words: dict[str, str], text: str) -> str:
    return next((plain for pattern, plain in words.items() if re.search(pattern, text)), "")


def _fault(model: Model, row: Row) -> str:
    if model.classes.has_good and not model.policy.escapes:  # too few defects were learned to name one
        return "It is clearly unlike the good parts."
    faults = model.classes.names[model.classes.has_good :]
    likeliest = row["label"] if row["label"] in faults else max(faults, key=lambda one: row[f"p_class_{one}"])
    return f"It looks like a known fault ({likeliest})."


def _input(model: Model, name: str, noun: str) -> str:
    if name == NUMBERS:
        return "process values"
    return (
        f"main {noun}"
        if name == MAIN and len(model.inputs) > 1
        else f"{name[len(MAIN) + 1 :]} {noun}".strip()
    )


def _spot(place: tuple[int, int], shape: tuple[int, ...]) -> str:
    """One of nine fields of the frame."""
    across, down = (min(2, 3 * int(at) // side) for at, side in zip(place, shape[1::-1], strict=True))
    field = f"{('top', '', 'bottom')[down]} {('left', '', 'right')[across]}".strip()
    return f"at the {field or 'middle'} of"
