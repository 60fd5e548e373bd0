from pathlib import Path

import pytest

from faultwise import InputError
from faultwise.config.schema import Config
from faultwise.config.sources import KEYS, configure, parse_pairs, to_yaml
from faultwise.workflow.studies.arms import plan

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("physics.symetry", "physics.symmetry"),
        ("epochs", "training.epochs"),
        ("model.dropout", "network.dropout"),
    ],
)
def test_an_unknown_key_suggests_the_nearest(typed, meant):
    with pytest.raises(InputError, match=f"Did you mean {meant}"):
        configure({typed: "1"})


def test_a_bad_value_names_the_setting_and_what_is_allowed():
    with pytest.raises(InputError, match=r"physics.symmetry is 'flip', but must be .*'flips'"):
        configure({"physics.symmetry": "flip"})
    with pytest.raises(InputError, match=r"decision.max_escape_rate is '5', but must be less than 1"):
        configure(parse_pairs(["decision.max_escape_rate=5"]))


def test_pairs_beat_the_file_and_the_file_beats_the_preset(tmp_path):
    file = tmp_path / "c.yaml"
    file.write_text("preset: best\ntraining:\n  epochs: 5\n  views: 3\n")
    config = configure(file, parse_pairs(["training.epochs=7"]))
    assert (config.training.epochs, config.training.views, config.ensemble.members) == (7, 3, 10)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_typed(tmp_path, encoding):
    file = tmp_path / "c.yaml"
    text = "# in °C\r\nData:\r\n\tgood: no\r\nphysics:\r\n  Symmetry: Flips \r\ndecision:\r\nseed: 010\r\n"
    file.write_bytes(text.encode(encoding))
    config = configure(file)
    assert (config.data.good, config.physics.symmetry, config.seed) == ("no", "flips", 10)


def test_a_repeated_section_is_refused_and_not_dropped(tmp_path):
    file = tmp_path / "c.yaml"
    file.write_text("physics:\n  symmetry: flips\nphysics:\n  noise_k: 1\n")
    with pytest.raises(InputError, match="stands twice"):
        configure(file)


def test_a_saved_config_reads_back_the_same(tmp_path):
    config = configure(
        {"preset": "fast", "network.depth": "all", "data.good": "01", "training.augment": False}
    )
    (tmp_path / "c.yaml").write_text(to_yaml(config))
    assert configure(tmp_path / "c.yaml") == config != Config()


@pytest.mark.parametrize("file", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda file: file.name)
def test_shipped_configs_are_valid(file):
    assert plan(configure(file))[0].config != Config()


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert [key for key in KEYS if f"`{key}`" not in page] == []
