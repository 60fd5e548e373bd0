import shutil
from pathlib import Path

import numpy as np
import pytest

import faultwise
from faultwise.decision.advice import advise
from faultwise.reports.training import per_thousand


@pytest.mark.parametrize("seed", range(30))
def test_the_cards_add_up_and_agree_with_the_table(seed):
    shares = np.random.default_rng(seed).dirichlet([0.5] * 3)
    names = ("pass_rate", "review_rate", "reject_rate")
    figures = {
        name: dict.fromkeys(("value", "low", "high"), share)
        for name, share in zip(names, shares, strict=True)
    }
    counts = per_thousand(figures)
    assert sum(one["value"] for one in counts.values()) == 1000
    assert counts["review"]["value"] == round(1000 * shares[1])


def test_the_headline_and_the_table_are_for_the_same_mix_of_parts(plates, tiny):
    config = tiny | {"decision.defect_rate": 0.02}
    model = faultwise.train(*plates(90, contrast=4), config=config, track=False, verbose=False)
    figures, page = model.about["cross_validated"], model.attachments["report.html"].decode()
    share = 0.98 * figures["good_review_rate"]["value"] + 0.02 * figures["defect_review_rate"]["value"]
    assert figures["review_rate"]["value"] == pytest.approx(share)
    assert f"<b>{round(1000 * share)}</b>go to a person" in page and f"<td>{share:.1%} (" in page
    table = model.predict(plates(90, seed=1, contrast=4)[0])
    assert not (table.reason.str.startswith("likely a fault") & (table.p_fault < 0.5)).any()


def test_the_advice_follows_the_networks_own_curves():
    def curves(training, held_out):
        return [{"train_accuracy": training, "held_out_accuracy": held_out}] * 6

    assert "little left to gain" in advise(curves(1, 0.8), 6, 0.98, True)
    assert "memorises" in advise(curves(0.95, 0.8), 6, 0.93, True)
    assert "will not help" in advise(curves(0.85, 0.8), 3, 0.93, True).partition("Check")[0]
    assert "raise training.epochs" in advise(curves(0.82, 0.8), 6, 0.93, True)


def test_a_batch_gets_heatmaps_and_a_queue_that_starts_with_what_failed(cli, saved, folders):
    shutil.copytree(folders / "spot", "in", ignore=lambda _, names: sorted(names)[2:])
    Path("in/z.png").write_text("?")
    for _ in range(2):  # the second run must not judge the first one's output
        assert (
            cli("predict", saved, "in", "--out", "in/p.csv", "--explain", "in/maps", "--report").exit_code
            == 3
        )
    assert sorted(file.name for file in Path("in/maps").iterdir()) == [
        "00001-reject-000.png",
        "00002-reject-003.png",
    ]
    page = Path("in/p.html").read_text(encoding="utf-8")
    assert page.index("Review queue") < page.index("z.png") < page.index("Rejected") < page.index("000.tiff")
