"""One file for each kind of member. The file's name is the kind's."""

import importlib
import pkgutil
from functools import cache

from faultwise.members.interface import MemberKind


@cache
def member_kinds() -> dict[str, MemberKind]:
    """By name, the cheapest first."""
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    kinds = {name: getattr(importlib.import_module(f"{__name__}.{name}"), name.title()) for name in names}
    return dict(sorted(kinds.items(), key=lambda pair: (pair[1].cost, pair[0])))
