"""Finds a part in the record, and tells an auditor what was decided and why. It needs no model."""

import re
from functools import cache
from pathlib import Path

from faultwise.dataset.tables import VERDICT
from faultwise.dataset.verdicts import KEPT, stored_verdicts
from faultwise.errors import InputError
from faultwise.line.record import NO_COPY, check_record, is_recorded, newest_first, rows_of

# A serial number would turn up by chance among the digits of these, so they match only as a whole.
FIGURES = re.compile(
    r"p_fault|p_class_.*|uncertainty|disagreement|novelty|pass_below|reject_above|(file_)?digest|kept_.*"
)
TOLD = re.compile(
    r"path|decision|reason|label|model_id|error|spot_check(_rate)?|where_[xy]|verdict|record"
    r"|file_(key|rows_left)"
)


def find(text: str, log: Path, most: int) -> list[dict[str, str]]:
    """Exact matches first, each kind with the newest first. A row gains its `record` file and `verdict`."""
    check_record(log)
    if not (wanted := text.strip().lower()):
        raise InputError("Give the file name or serial number to look for.")
    exact, partial = list[dict[str, str]](), list[dict[str, str]]()
    name = re.compile(rf"(.*[\\/])?{re.escape(wanted)}(\.\w+)?( \[.*\])?", re.DOTALL)
    verdicts = cache(stored_verdicts)
    written = re.escape(wanted.replace('"', '""'))
    # Once there are enough partial matches, the text must begin a cell or a name.
    patterns = re.compile(written), re.compile(rf"""{written}(?<![^,;\t|"'/\\\n]{written})(?!\w)""")
    rows = (
        (table, row) for table in newest_first(log) for row in rows_of(table, patterns[len(partial) == most])
    )
    for table, row in rows:
        cells = {title: low for title, cell in row.items() if wanted in (low := cell.lower())}
        if wanted in cells.values() or any(name.fullmatch(cells[t]) for t in cells if t.startswith("path")):
            found = exact
        elif len(partial) < most and not all(map(FIGURES.fullmatch, cells)):
            found = partial
        else:
            continue
        stored = verdicts(table).get((row["path"], row.get("digest", "")), "")
        found.append(row | {"record": str(table), VERDICT: row.get(VERDICT) or stored})
        if len(exact) == most:
            break
    return (exact + partial)[:most]


def account(row: dict[str, str]) -> str:
    """One decision, with its grounds."""
    get = {title: cell for title, cell in row.items() if cell}.get
    name, copy = get("model_name"), get(f"{KEPT}path", NO_COPY)
    facts = {
        "Judged": get("time"),
        "Score": _score(row),
        "Reason": get("reason"),
        "Error": get("error"),
        "Looks most like": get("label"),
        "Strongest evidence": get("where_x") and f"x = {get('where_x')}, y = {get('where_y')} pixels",
        "Inspector's verdict": get(VERDICT, "none"),
        "model_id": get("model_id", "") + (f" ({name})" if name else ""),
        **{
            title: cell
            for title, cell in row.items()
            if not (TOLD.fullmatch(title) or FIGURES.fullmatch(title) or is_recorded(title))
        },
        "SHA-256 of the file": get("file_digest"),
        "Copy of the file": copy != NO_COPY and str(Path(row["record"]).parent / copy),
        "Recorded in": row["record"],
    }
    lines = [f"{row['path']}: {row['decision']}", *(f"  {key}: {v}" for key, v in facts.items() if v)]
    # A client chose some of this text, which must not forge a line or steer the terminal.
    return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)


def _score(row: dict[str, str]) -> str:
    try:  # a spreadsheet may have saved decimal commas
        score, low, high = (
            float(row[k].replace(",", ".")) for k in ("p_fault", "pass_below", "reject_above")
        )
    except (KeyError, ValueError):
        return ""
    side = "below both" if score < low else "above both" if score > high else "between the"
    digits = next(
        (
            n
            for n in range(4, 17)
            if len({f"{v:.{n}g}" for v in (score, low, high)}) == len({score, low, high})
        ),
        17,
    )
    return (
        f"p_fault is {score:.{digits}g}, {side} thresholds. A part can pass below {low:.{digits}g}, "
        f"and can be rejected above {high:.{digits}g}."
    )
