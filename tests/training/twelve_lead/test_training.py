import shutil

import pytest

pytest.importorskip("torch")

from heartward_analysis.model_folder import find_model
from heartward_analysis.twelve_lead.reader import TwelveLeadReader, first_readable
from heartward_shared.formats import read_leads
from heartward_training.job import Job
from heartward_training.twelve_lead import evaluate, train
from heartward_training.twelve_lead.datasets import TEST_FOLD, list_records


def test_the_shipped_model_keeps_its_floors(data_dir, tmp_path):
    shutil.copytree(find_model("twelve_lead"), tmp_path / "twelve_lead")
    figures = evaluate(Job(data_dir, tmp_path, tmp_path))
    assert figures["superclass_macro_auc"] > 0.885
    assert figures["snomed_macro_auc"] > 0.9


def test_a_quick_evaluation_leaves_the_card(data_dir, tmp_path):
    card = shutil.copytree(find_model("twelve_lead"), tmp_path / "twelve_lead") / "card.md"
    card.write_text("kept")
    assert "superclass_macro_auc" in evaluate(Job(data_dir, tmp_path, tmp_path, quick=True))
    assert card.read_text() == "kept"


def test_no_patient_is_on_both_sides_of_the_test_fold(data_dir):
    entries = list_records(data_dir)
    tested = {entry.patient for entry in entries if entry.fold == TEST_FOLD}
    assert tested
    assert not tested & {entry.patient for entry in entries if entry.fold != TEST_FOLD}


def test_a_quick_run_gives_a_model_that_is_served(data_dir, tmp_path):
    train(Job(data_dir, tmp_path, tmp_path, quick=True))
    strip = first_readable(read_leads(list_records(data_dir, quick=True)[0].path))
    quick, shipped = TwelveLeadReader(tmp_path).read(strip), TwelveLeadReader().read(strip)
    assert quick.model_version != shipped.model_version
    assert set(quick.unsupported) > set(shipped.unsupported)
