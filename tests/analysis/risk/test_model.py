import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from heartward_analysis.model_folder import ModelError
from heartward_analysis.outcome import Outcome
from heartward_analysis.risk import ClinicalRecord, NotAssessed, RiskModel

MODEL = RiskModel()
BEDSIDE = {"heart_disease_suspected": True, "age_years": 58, "sex": "male", "chest_pain": "typical"}
CLEAR_TESTS = {
    "exercise_max_heart_rate_bpm": 180,
    "exercise_angina": False,
    "exercise_st_depression_mm": 0,
    "exercise_st_slope": "up",
    "fluoroscopy_vessels": 0,
    "thallium": "normal",
}
POSITIVE_TESTS = {
    "exercise_max_heart_rate_bpm": 110,
    "exercise_angina": True,
    "exercise_st_depression_mm": 3,
    "exercise_st_slope": "flat",
    "fluoroscopy_vessels": 2,
    "thallium": "reversible_defect",
}


def assess(model=MODEL, **items):
    return model.assess(ClinicalRecord(**(BEDSIDE | items)))


def test_tests_settle_what_the_bedside_cannot():
    assert assess().outcome is Outcome.UNCERTAIN
    assert assess(**CLEAR_TESTS).outcome is Outcome.NORMAL
    assert assess(**POSITIVE_TESTS).outcome is Outcome.ABNORMAL


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ({"heart_disease_suspected": False, "chest_pain": "none"}, "suspicion"),
        ({"age_years": 19}, "age_years 19 is outside"),
        ({"age_years": 90}, "age_years 90 is outside"),
        ({"cholesterol_mg_dl": 900}, "cholesterol_mg_dl 900 is outside"),
        ({"chest_pain": None}, "lacks chest_pain"),
    ],
)
def test_a_patient_unlike_the_study_is_not_assessed(items, cause):
    answer = assess(**items)
    assert isinstance(answer, NotAssessed)
    assert cause in answer.reason


def test_the_most_helpful_item_is_a_missing_one():
    first = assess().most_helpful_item
    assert first in {"fluoroscopy_vessels", "thallium"}
    assert assess(**{first: CLEAR_TESTS[first]}).most_helpful_item not in {first, None}


@given(st.sets(st.sampled_from(sorted(POSITIVE_TESTS)), min_size=1))
def test_any_positive_tests_raise_the_risk_and_only_known_items_drive_it(known):
    positive = assess(**{item: POSITIVE_TESTS[item] for item in known})
    clear = assess(**{item: CLEAR_TESTS[item] for item in known})
    assert clear.probability < assess().probability < positive.probability
    assert positive.drivers.keys() <= known | BEDSIDE.keys()


def test_a_stricter_error_rate_widens_the_band():
    strict, lax = (assess(RiskModel(error_rate=rate), **CLEAR_TESTS).uncertain_band for rate in (0.02, 0.12))
    assert strict[0] < lax[0] < 0.5 < lax[1] < strict[1]


def test_an_error_rate_without_a_band_is_refused():
    with pytest.raises(ModelError, match=r"0\.01 to 0\.2"):
        RiskModel(error_rate=0.5)


@pytest.mark.parametrize(
    "items",
    [{"cholesterol_mg_dl": 5.2}, {"age_years": float("nan")}, {"colesterol": 200}, {"age_years": True}],
)
def test_a_wrong_unit_or_a_slip_is_refused(items):
    with pytest.raises(ValidationError):
        ClinicalRecord(**(BEDSIDE | items))
