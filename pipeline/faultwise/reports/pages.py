"""Self-contained HTML pages. Everything put into them is escaped."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

TEMPLATES = Environment(loader=PackageLoader("faultwise.reports"), autoescape=True, undefined=StrictUndefined)
TEMPLATES.filters["base64"] = lambda content: base64.b64encode(content).decode()


def render(template: str, **values: Any) -> bytes:
    return TEMPLATES.get_template(template).render(values).encode(errors="replace")
