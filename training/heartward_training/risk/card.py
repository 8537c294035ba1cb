"""Write the risk model's card."""

from collections.abc import Mapping

from heartward_analysis.model_folder import Model
from heartward_training.risk.hlda import ERROR_RATES, MEMBERS
from heartward_training.risk.plots import CALIBRATION_PLOT, ESCALATION_PLOT
from heartward_training.risk.scores import Scores

TITLES = {
    "cleveland": "Cleveland, all items",
    "cleveland_without_imaging": "Cleveland, no imaging",
    "cleveland_bedside": "Cleveland, bedside items",
    "hungary": "Hungary",
    "switzerland": "Switzerland",
    "long_beach": "Long Beach",
}
_SHOWN_RATES = (0.03, 0.05, 0.06, 0.08, 0.1, 0.15)

_CARD = """\
# Risk model {version}

Gives the chance that a coronary artery is narrowed by more than half, in a patient in whom a clinician
suspects heart disease. The method is HLDA-MALO.

Trained by `heartward train risk` on the 303 Cleveland patients of the UCI Heart Disease data (Janosi,
Steinbrunn, Pfisterer and Detrano; CC BY 4.0). `heartward evaluate risk` writes this card.

## Figures

Cleveland's rows pool {repeats} repeats of nested ten-fold cross-validation: gap filling, feature selection,
calibration and the band are refitted inside each fold. The items' coding, the shrinkage, the cost of dropping
a feature and the default error rate were fixed with all of Cleveland in view. The other hospitals are scored
by this model from the items that they recorded, with no refitting and no range check.

| Patients | AUC | Accuracy | Brier | Predicted | Diseased | Decided at {rate:.0%} | Accuracy on those |
| --- | --- | --- | --- | --- | --- | --- | --- |
{cohorts}

The paper that proposed the method claims 96.85% accuracy on normal and 98.31% on abnormal records. Splits
that keep test patients unseen do not come near that.

Bedside items are age, sex, chest pain, resting pressure, cholesterol, fasting glucose and the resting ECG.

## The uncertain band

Each cell is the share of patients decided, and the error among them.

| Stated error | All items | No imaging | Bedside items |
| --- | --- | --- | --- |
{bands}

![Calibration]({calibration}) ![Error against escalation]({escalation})

## Items

| Item | Kept by, of {members} searches | Range |
| --- | --- | --- |
{items}

## Known failures

- Every patient had been referred for angiography, and those without chest pain were the sickest. The model
  is wrong for screening, and is not run without a recorded suspicion.
- The probability is calibrated for Cleveland's prevalence. Where more patients are diseased it reads too low,
  and the stated error rate does not hold.
- The patients are from the 1980s, and two thirds are men. In so small a study a weight can have the wrong
  sign, so the items named as reasons explain the number and not the disease.
"""


def risk_card(model: Model, scores: Mapping[str, Scores], column: int, repeats: int) -> str:
    """Fill in the card, with the band of `ERROR_RATES[column]` as the default."""
    cohort_row = (
        "| {name} | {auc:.3f} | {accuracy:.1%} | {brier:.3f} | {mean_probability:.0%} | {prevalence:.0%} "
        "| {decided_share:.1%} | {decided_accuracy:.1%} |"
    )
    nested = [each for name, each in scores.items() if name.startswith("cleveland")]
    ranges = {item: f"{low:g} to {high:g}" for item, (low, high) in model.settings["ranges"].items()}
    return _CARD.format(
        version=model.version,
        repeats=repeats,
        rate=ERROR_RATES[column],
        members=MEMBERS,
        calibration=CALIBRATION_PLOT,
        escalation=ESCALATION_PLOT,
        cohorts="\n".join(
            cohort_row.format(name=TITLES[name], **each.figures(column)) for name, each in scores.items()
        ),
        bands="\n".join(
            f"| {rate:.0%} | {' | '.join(_band_cell(each, rate) for each in nested)} |"
            for rate in _SHOWN_RATES
        ),
        items="\n".join(
            f"| `{item}` | {share * MEMBERS:.0f} | {ranges.get(item, '')} |"
            for item, share in model.settings["selected"].items()
        ),
    )


def _band_cell(scores: Scores, rate: float) -> str:
    figures = scores.figures(ERROR_RATES.index(rate))
    if not figures["decided_share"]:
        return "nobody"
    return f"{figures['decided_share']:.0%}, {1 - figures['decided_accuracy']:.1%}"
