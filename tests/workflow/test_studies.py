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
from faultwise.workflow.studies import trainer
from faultwise.workflow.studies.ablation import earned
from faultwise.workflow.studies.arms import learned_by, plan
from faultwise.workflow.studies.measuring import measure
from faultwise.workflow.studies.trials import Trials

TOOLBOX = Path(__file__).parents[2] / "configs" / "toolbox.yaml"
QUICK = {"study.repeats": 2, "training.epochs": 2, "ensemble.members": 2, "physics.symmetry": "mirror-y"}


def test_a_study_is_logged_survives_a_failed_arm_and_resumes(folders, tiny, monkeypatch):
    broken = {"name": "<b>broken</b>", "set": {"training.tasks": "absent"}}
    config = tiny | QUICK | {"study.arms": [broken]}
    fine_tune, trainings = trainer.fine_tune, []

    def interrupted(*arguments):
        trainings.append(arguments)
        if len(trainings) == 6:
            raise KeyboardInterrupt
        return fine_tune(*arguments)

    monkeypatch.setattr(trainer, "fine_tune", interrupted)
    with pytest.raises(KeyboardInterrupt):
        faultwise.ablate(folders, "study", config=config, verbose=False)
    study = faultwise.ablate(folders, "study", config=config, verbose=False)
    # Only the interrupted training was begun twice, and the broken one left nothing.
    assert len(trainings) == len(list(Path("study/finished-work").glob("*.safetensors"))) + 1 + 1

    arms = pd.read_csv("study/arms.csv", index_col="arm")
    assert arms.loc["full recipe", ["delta", "delta_low", "delta_high"]].tolist() == [0, 0, 0]
    whole = arms.index.str.endswith(" member")
    reference = np.where(whole, arms.shipped_auroc["full recipe"], arms.auroc["full recipe"])
    np.testing.assert_allclose(np.minimum(reference + arms.delta, 1), arms.auroc, atol=1e-12)
    assert whole.sum() >= 5 and arms.delta[whole].equals(arms.shipped_delta[whole])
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
    for recipe in plan(config):
        answers[recipe.arm.name] = trials.run(recipe, 0, Tracker()).logits.tobytes()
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


def test_validation_scores_the_model_that_train_ships_and_never_its_training_parts(
    cli, plates, write_folders, tiny
):
    frames, labels = plates(150, contrast=4)
    write_folders(Path("learn"), frames[:60], labels[:60])
    write_folders(Path("further"), frames[54:], labels[54:])
    arms = [{"name": "plain", "set": {"training.augment": False}}, {"name": "half", "half": "defects"}]
    config = tiny | {"study.removals": False, "study.repeats": 2, "study.arms": arms, "network.int8": False}
    study = faultwise.ablate("learn", "s", preset="fast", config=config, validation="further", verbose=False)
    assert len(study.trials.validation) == 90 and len(study.trials.validation.left_out) == 6
    assert study.rows[1]["verdict"] == "not tested" and study.rows[2]["delta"] != 0

    model = faultwise.train("learn", config="s/config.yaml", track=False, verbose=False)
    assert model.card.config.network.depth == 0 and model.card.config.training.augment
    first_seed = measure(study.trials, study.trials.full, 1, Tracker()).shipped.auroc(study.trials.scoring)
    assert first_seed == pytest.approx(
        faultwise.evaluate(model, "further", verbose=False)["auroc"]["value"], abs=0.003
    )

    result = cli("ablate", "learn", "--out", "t", "--validation", "learn")
    assert result.exit_code == 2 and "also in the training data" in " ".join(result.stderr.split())


def test_a_study_needs_defects(plates, write_folders):
    write_folders(Path("few"), plates(20)[0], ["spot"] + ["good"] * 19)
    with pytest.raises(InputError, match="too few: 1"):
        faultwise.ablate("few", "study", verbose=False)
    assert not Path("study").exists()


def test_halving_leaves_the_other_side_whole(folders):
    config = configure({})
    samples = load_samples(list_labelled(folders, config.data), config.data, Tracker())
    folds = Trials(samples, config, Path("study")).folds
    left = {
        one.arm.half: np.bincount(samples.labels[learned_by(one.arm, samples, folds, 0)]).tolist()
        for one in plan(config)
    }
    assert left == {None: [60, 30], "defects": [60, 15], "good parts": [30, 30]}


def test_a_change_is_recommended_only_if_it_beats_the_luck_of_many_arms():
    def recommended(name, p, **settings):
        rows = [{"arm": name, "shipped_verdict": "helps", "shipped_p": p, "shipped_delta": 0.02}]
        best = earned(rows, plan(configure(settings)))
        return best and best.arm.name

    alone = {"study.removals": False, "study.arms": [{"name": "no dropout", "set": {"network.dropout": 0}}]}
    assert recommended("no dropout", 0.005, **alone) == "no dropout"
    assert recommended("no dropout", 0.005, **alone, **{"study.repeats": 10}) is None
    assert recommended("no dropout", 0.005) is None
    assert recommended("no dropout", 1e-4) == "no dropout"
    assert recommended("half of the defects", 1e-9) is None
