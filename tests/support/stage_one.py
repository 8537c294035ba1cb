"""Evidence for stage 1."""

from dataclasses import replace

from heartward_analysis.ecg import EcgSummary

UNCERTAIN_RECORD = {
    "heart_disease_suspected": True,
    "age_years": 63,
    "sex": "male",
    "chest_pain": "non_anginal",
}
_QUIET = EcgSummary(
    duration_s=300,
    heart_rate_bpm=72,
    variability=None,
    pr_interval_ms=160,
    qrs_width_ms=90,
    baseline_qrs_width_ms=90,
    af_burden=0,
    uneven_rhythm=0,
    pvc_burden=0,
    clean_share=1,
    rhythm_doubt_s=0,
    model_versions={"ecg": "test"},
)


def ecg_summary(**changes):
    """Five quiet minutes, but for the changes."""
    return replace(_QUIET, **changes)
