"""From presets, YAML files and KEY=VALUE pairs to a validated Config."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from faultwise.config.schema import PRESETS, Config
from faultwise.errors import InputError, UnusableSample
from faultwise.files import decode

Settings = Mapping[str, Any]
ConfigSource = Config | Settings | str | Path | None
UNSET = ("", "~", "null")


class TextLoader(yaml.BaseLoader):
    """Leaves every value as text for Config to convert: YAML itself takes the label `no` for false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [str(key.value) for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"`{key}` stands twice. Keep one.")
        return super().construct_mapping(node, deep)


def flatten(settings: Settings, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        key = prefix + str(name).strip().lower()
        flat |= flatten(value, f"{key}.") if isinstance(value, Mapping) else {key: value}
    return flat


KEYS = list(flatten(Config().model_dump()))
SECTIONS = {key.partition(".")[0] for key in KEYS if "." in key} | {"inputs"}


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(decode(path.read_bytes()).replace("\xa0", " ").expandtabs(2), TextLoader) or {}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the name of the config file.") from None
    except (yaml.YAMLError, UnusableSample, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold settings as `key: value`, with a space after the colon.")
    return content


def parse_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set {pair}: write KEY=VALUE, such as physics.symmetry=flips")
        settings[key] = value.strip()
    return settings


def stated(*sources: ConfigSource) -> dict[str, Any]:
    """The settings that the sources state, by dotted key. Later sources win."""
    settings: dict[str, Any] = {}
    for source in sources:
        if isinstance(source, Config):
            source = source.model_dump(exclude_unset=True)
        elif isinstance(source, str | Path):
            source = read_yaml(Path(source))
        settings |= flatten(source or {})
    for key, value in settings.items():
        own = re.sub(r"^inputs\.[^.]+\.(?=data\.|physics\.)", "", key)
        if own not in KEYS and not (key in SECTIONS and _is_unset(value)):
            raise InputError(f"Unknown setting {key}. Did you mean {_nearest(key)}?")
    return {key: value for key, value in settings.items() if not _is_unset(value)}


def configure(*sources: ConfigSource) -> Config:
    settings = stated(*sources)
    preset = PRESETS.get(str(settings.get("preset", "default")).strip().lower(), {})
    try:
        return Config.model_validate(nest(preset | settings))
    except ValidationError as error:
        problems = error.errors()
        key = ".".join(map(str, problems[0]["loc"][:2]))
        if problems[0]["type"] in ("missing", "extra_forbidden"):
            raise InputError(
                f"{'.'.join(map(str, problems[0]['loc']))}: {problems[0]['msg'].lower()}."
            ) from None
        allowed = ", or ".join(
            problem["msg"].removeprefix("Input should be ").partition(", unable")[0]
            for problem in problems
            if problem["loc"][:2] == problems[0]["loc"][:2]
        )
        raise InputError(f"{key} is {problems[0]['input']!r}, but must be {allowed}.") from None


def nest(settings: Settings) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        *sections, name = key.split(".")
        reduce(lambda outer, section: outer.setdefault(section, {}), sections, nested)[name] = value
    return nested


def to_yaml(config: Config) -> str:
    """The settings that were stated or came from the preset, as a file that `--config` takes."""
    return yaml.safe_dump(config.model_dump(exclude_unset=True), sort_keys=False, allow_unicode=True)


def digest(values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value in UNSET)


def _nearest(key: str) -> str:
    def likeness(known: str) -> float:
        pairs = ((key, known), (key.rpartition(".")[2], known.rpartition(".")[2]))
        return sum(difflib.SequenceMatcher(None, *pair).ratio() for pair in pairs)

    return max(KEYS, key=likeness)
