import json
from importlib.util import find_spec

import numpy as np
import pytest
from typer.testing import CliRunner

from heartward.commands.reproduce import app
from heartward_analysis.model_folder import load_model
from heartward_analysis.risk.model import RiskModel
from heartward_shared.errors import HeartwardError

pytest.importorskip("torch")

METRICS = ("accuracy", "sensitivity", "specificity", "precision", "f1", "auc")


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def quick_rows(name, data_dir, out):
    result = run(name, "--quick", "--json", "--data", data_dir, "--out", out)
    assert result.exit_code == 0
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("name", "architecture", "shape", "plots"),
    [
        ("farmland", "cnn_gru", (7, 96), "mitdb cudb"),
        ("flamingo", "deep_cnn", (7, 96), "mitdb refinement"),
        ("mud-ring", "stacked_autoencoder", (12, 1000), "ptb-xl lead-map"),
        (
            "pso-pelican",
            "res_incept vgg_res incept_vgg lenet_alex_lstm",
            (12, 1000),
            "chapman ptb-xl across hidden-units",
        ),
    ],
)
def test_a_quick_run_gives_the_tables_the_plots_and_a_model(
    name, architecture, shape, plots, data_dir, tmp_path
):
    rows = quick_rows(name, data_dir, tmp_path)
    measured = [row for row in rows if row["measured"]]
    assert rows[0]["method"] == "The paper's claim"
    assert all(0 <= rows[1][metric] <= 100 for metric in METRICS)
    assert {row["leaks_patients"] for row in measured if row["split"].startswith("by patient")} == {False}
    assert "Always the majority" in {row["method"] for row in measured}
    folder = tmp_path / name
    assert {plot.stem for plot in folder.glob("*.png")} == {"convergence", *plots.split()}
    assert "`--quick`" in (folder / "report.md").read_text()
    model = load_model("model", folder)
    (logits,) = model.run({"signals": np.random.default_rng(0).normal(size=(1, *shape)).astype(np.float32)})
    assert logits.shape == (1, len(model.settings["classes"]))
    assert model.settings["architecture"] in architecture.split()
    assert "leaks" not in (folder / "model" / "card.md").read_text()


def test_the_two_stages_are_scored_and_the_giveaway_is_shown(data_dir, tmp_path):
    rows = {
        (row["table"], row["method"], row["split"]): row
        for row in quick_rows("two-stage", data_dir, tmp_path)
    }
    folds = "by patient, 2 folds"
    assert rows["cleveland", "HLDA-MALO", "training set (leaks patients)"]["leaks_patients"]
    assert 78 < rows["cleveland", "HLDA-MALO", folds]["accuracy"] < 90
    assert rows["echo-table", "HLDA-MALO", folds]["auc"] < 90
    assert rows["echo-table", "Logistic regression, given survival", folds]["auc"] > 90
    assert rows["camus", "Faster R-CNN", "by patient"]["auc"] > 70
    assert (tmp_path / "two-stage" / "models" / "risk").is_dir()
    RiskModel(tmp_path / "two-stage" / "models")


def test_the_optimisers_are_a_line_each_and_need_no_data(monkeypatch):
    lines = [
        {"optimizer": "pso", "error_vs_random": 0.25, "published": 2.0},
        {"optimizer": "tpe", "error_vs_random": 0.5},
    ]
    monkeypatch.setattr(
        "heartward_training.optimisers.comparison.compare_optimisers", lambda quick: iter(lines)
    )
    monkeypatch.delenv("HEARTWARD_DATA", raising=False)
    assert list(map(json.loads, run("optimizers", "--json").stdout.splitlines())) == lines
    assert ["pso", "0.25", "2"] in [line.split() for line in run("optimizers").stdout.splitlines()]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("farmland", "HEARTWARD_DATA"),
        ("farmland --budget 0", "over 0"),
        ("farmland --budget nan", "over 0"),
        ("farmland --quick --full", "only one of"),
        ("farmland --large", "only for pso-pelican, two-stage"),
        ("two-stage --optimizer tpe", "only for farmland"),
    ],
)
def test_a_wrong_option_is_named(line, cause, monkeypatch):
    monkeypatch.delenv("HEARTWARD_DATA", raising=False)
    result = run(*line.split())
    assert result.exit_code == 2
    assert cause in " ".join(result.stderr.replace("│", " ").split())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("flamingo", "heartward data"),
        ("mud-ring", "heartward data"),
        ("flamingo --optimizer bees", "called bees"),
    ],
)
def test_missing_data_or_an_unknown_optimiser_is_named(line, cause, tmp_path):
    with pytest.raises(HeartwardError, match=cause):
        run(*line.split(), "--data", tmp_path, "--out", tmp_path)


@pytest.mark.skipif(bool(find_spec("timm")), reason="the extra is installed")
def test_large_baselines_name_their_extra_before_any_work(tmp_path):
    with pytest.raises(HeartwardError, match="rcnn"):
        run("two-stage", "--large", "--data", tmp_path, "--out", tmp_path)
