"""Self-contained HTML pages. Everything put into them is escaped."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

TEMPLATES = Environment(loader=PackageLoader("faultwise.reports"), autoescape=True, undefined=StrictUndefined)
TEMPLATES.filters["base64"] = lambda content: base64.b64encode(content).decode()


def render(template: str, **values: Any) -> bytes:
    return TEMPLATES.get_template(template).render(values).encode(errors="replace")


def write(file: Path, template: str, **values: Any) -> None:
    """Piece by piece, for a page that may be too large to hold."""
    with file.open("w", encoding="utf-8", errors="replace") as page:
        page.writelines(TEMPLATES.get_template(template).generate(values))
