import pandas as pd
import pytest

import faultwise
from faultwise.store import runs

LINE = "models:/plates@line"


def test_promoting_and_going_back(cli, model, saved, plates):
    frames = plates(6, seed=3)[0]
    faultwise.limits(saved, config={"decision.max_escape_rate": 0.2}, out="wider", verbose=False)
    assert faultwise.promote(saved, LINE)["replaced"] is None
    said = cli("promote", "wider", LINE).stderr
    assert faultwise.load(LINE).model_id == faultwise.load("wider").model_id != model.model_id

    back = next(line for line in said.splitlines() if "faultwise promote" in line)
    assert cli(*back.split()[1:]).exit_code == 0
    pd.testing.assert_frame_equal(faultwise.load(LINE).predict(frames), model.predict(frames))
    assert not faultwise.promote(saved, LINE)["changed"]

    client, experiment = runs.open_experiment()
    assert len(client.search_runs([experiment])) == len(client.search_model_versions()) == 2
    first = client.get_model_version("plates", "1")
    assert first.tags["replaced"] == "models:/plates/2" and first.tags["promoted_at"] in first.description
    assert first.description.count("became @line") == 2


def test_a_copy_with_the_same_id_and_other_spot_checks_is_another_version(saved):
    faultwise.limits(saved, config={"decision.spot_check_rate": 0.5}, out="checked", verbose=False)
    faultwise.promote(saved, LINE)
    faultwise.promote("checked", LINE)
    assert faultwise.load(LINE).card.config.decision.spot_check_rate == 0.5


@pytest.mark.parametrize(
    "alias", ["line", "models:/a/1", "models:/a@latest", "models:/a@v2", "models:/a@b c"]
)
def test_a_wrong_alias_is_refused_before_anything_is_written(cli, saved, alias):
    result = cli("promote", saved, alias)
    assert result.exit_code == 2 and "models:/NAME@ALIAS" in result.stderr and not runs.ROOT.exists()
