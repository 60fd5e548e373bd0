"""One file for each kind of member. The file's name is the kind's."""

import importlib
import pkgutil
from functools import cache

from faultwise.members.interface import Member, MemberKind


@cache
def member_kinds() -> dict[str, MemberKind]:
    """By name, the cheapest first."""
    names = {f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__)}
    for name in names:
        importlib.import_module(name)
    kinds = [kind for kind in Member.__subclasses__() if kind.__module__ in names]
    kinds.sort(key=lambda kind: (kind.cost, kind.__module__))
    return {kind.__module__.rpartition(".")[2]: kind for kind in kinds}
