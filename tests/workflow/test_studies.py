from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import faultwise
from faultwise import InputError
from faultwise.config.sources import configure
from faultwise.dataset.listing import list_labelled
from faultwise.dataset.samples import load_samples
from faultwise.store import runs as store
from faultwise.tracker import Tracker
from faultwise.workflow.studies import trials
from faultwise.workflow.studies.arms import plan
from faultwise.workflow.studies.trials import Trials

TOOLBOX = Path(__file__).parents[2] / "configs" / "toolbox.yaml"
QUICK = {"study.repeats": 2, "training.epochs": 2, "ensemble.members": 2, "physics.symmetry": "mirror-y"}


def test_a_study_is_logged_survives_a_failed_arm_and_resumes(folders, tiny, monkeypatch):
    broken = {"name": "<b>broken</b>", "set": {"training.tasks": "absent"}}
    config = tiny | QUICK | {"study.arms": [broken]}
    fine_tune, trainings = trials.fine_tune, []

    def interrupted(*arguments):
        trainings.append(arguments)
        if len(trainings) == 6:
            raise KeyboardInterrupt
        return fine_tune(*arguments)

    monkeypatch.setattr(trials, "fine_tune", interrupted)
    with pytest.raises(KeyboardInterrupt):
        faultwise.ablate(folders, "study", config=config, verbose=False)
    study = faultwise.ablate(folders, "study", config=config, verbose=False)
    # Two seeds of eight arms ("no ensemble" needs none), the interrupted one, and the broken one.
    assert len(trainings) == 2 * 8 + 1 + 1

    arms = pd.read_csv("study/arms.csv", index_col="arm")
    assert arms.loc["full recipe", ["delta", "delta_low", "delta_high"]].tolist() == [0, 0, 0]
    np.testing.assert_allclose(arms.delta, arms.auroc - arms.auroc["full recipe"], atol=1e-12)
    client = mlflow.MlflowClient(store.tracking_uri())
    *finished, failed = map(client.get_run, arms.run_id)
    assert len({frozenset(run.data.metrics) for run in finished}) == 1
    assert [run.data.tags["arm"] for run in finished] == list(arms.index[:-1])
    assert (failed.info.status, arms.status.iloc[-1]) == ("FAILED", "failed")
    assert "forest.png" in {file.path for file in client.list_artifacts(arms.run_id.iloc[0])}
    assert study.link
    assert "&lt;b&gt;broken" in Path("study/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", ["image", "signal"])
def test_every_technique_in_the_toolbox_changes_the_answers(cli, tiny, kind):
    cli("simulate", "--kind", kind, "--out", "d", "--count", 30)
    settings = (
        tiny | QUICK | {"training.epochs": 1, "training.pretraining_epochs": 1, "study.removals": False}
    )
    config = configure(TOOLBOX, settings, {"data.unlabelled": "d/samples"})
    samples = load_samples(list_labelled("d", config.data), config.data, Tracker())
    trials, answers = Trials(samples, config, Path("study")), {}
    for arm, changed in plan(config):
        answers[arm.name] = trials.run(changed, 0, Tracker()).logits.tobytes()
    same = {name for name, logits in answers.items() if logits == answers["full recipe"]}
    assert same == {"full recipe", "mean probability", "median", "vote"}


def test_a_mistake_in_an_arm_is_found_before_training():
    with pytest.raises(InputError, match=r"Arm `a`: Unknown setting l3"):
        plan(configure({"study.arms": [{"name": "a", "set": {"l3": 1}}]}))
    with pytest.raises(InputError, match="same data and folds"):
        plan(configure({"study.sweeps": [{"key": "data.good", "values": ["x"]}]}))


def test_tuning_writes_the_best_trial_as_a_config_and_keeps_stated_settings(cli, folders, options):
    result = cli("tune", folders, "--out", "t", "--set", "study.trials=3", *options)
    trials, config = pd.read_csv("t/trials.csv"), configure("t/config.yaml")
    assert result.exit_code == 0 and "optimistic" in result.stderr and trials.run_id.nunique() == 3
    assert config.training.learning_rate == trials["training.learning_rate"][trials.auroc.idxmax()]
    assert config.training.epochs == 3
    assert cli("tune", folders, "--out", "u", "--minutes", 1e-6, *options).exit_code == 0
    assert len(pd.read_csv("u/trials.csv")) == 1
