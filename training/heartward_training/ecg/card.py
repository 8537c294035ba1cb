"""The ECG model's card."""

from collections.abc import Mapping

from heartward_training.ecg.databases import FOLDS
from heartward_training.job import Figures

_CARD = """\
# Single-lead ECG model {version}

Two networks for one lead at any rate and of either polarity. `waves.onnx` finds beats, P waves and QRS
bounds, and judges each second for ventricular rhythms, standstill and noise. It is in 8-bit integers, and
needs onnxruntime's own operators. `beats.onnx` classes each beat against the patient's usual one, and judges
atrial fibrillation. Rules turn their outputs into alerts.
`heartward train ecg` writes the model, and `heartward evaluate ecg` writes this card.

## Data and split

| Database | Teaches | Credit |
| --- | --- | --- |
| MIT-BIH Arrhythmia: DS1 and the paced records | Beats, classes, rhythms | Moody & Mark 2001 |
| MIT-BIH Supraventricular (svdb), {n[svdb]} records | Beats, classes | Greenwald 1990 |
| Creighton (cudb), {n[cudb]} records | VF, beats | Nolle 1986 |
| MIT-BIH Malignant Ventricular Ectopy (vfdb), {n[vfdb]} records | VF, VT | Greenwald 1986 |
| 2015 challenge, {n[cinc2015]} alarms | VT, standstill, bedside artefact | Clifford 2015 |
| 2017 challenge, {n[cinc2017]} strips | AF, noise | Clifford 2017 |
| LUDB lead II, {n[ludb]} records | P waves, QRS bounds | Kalyakulina 2020 |
| PTB-XL and Chapman | Other leads, AF | Wagner 2020; Zheng 2020 |
| Noise Stress Test: `bw`, `ma`, the first half of `em` | Noise | Moody 1984 |

PTB-XL and Chapman are CC BY 4.0. The others are ODC-By, from PhysioNet (Goldberger 2000). The beats and waves
of the 12-lead records, and the beats of a true VT alarm, are model-labelled. No simulator's signal is used.

No model is trained or tuned on DS2. The other scored databases are split by record into {folds} folds. Each
fold is analysed by a model that never saw it, and the results are pooled. Those models have half of these
patients and a shorter training than this one. The rules' thresholds were chosen on the same pooled results,
which flatters them a little. The two challenges do not name patients, so one may be in both folds.

## Figures

All come from the analyser's own beats in the first lead. Beats are paired within 150 ms, from the fifth
minute on.

| Task | Model | Figure |
| --- | --- | --- |
| Missed and false beats, DS2 | This | {f[ds2_qrs_errors]:.0f} (F1 {f[ds2_qrs_f1]:.2f}) |
| The same with unseen electrode motion at 12, 6, 0 and -6 dB | This | {f[noisy_ds2_qrs_errors]:.0f} |
| V F1 and S F1, DS2 | This | {f[ds2_v_f1]:.1f} and {f[ds2_s_f1]:.1f} |
| AF F1 by duration, DS2 | This | {f[ds2_af_f1]:.1f} |
| Missed and false beats, svdb | Folds | {f[svdb_qrs_errors]:.0f} (F1 {f[svdb_qrs_f1]:.2f}) |
| V F1 and S F1, svdb | Folds | {f[svdb_v_f1]:.1f} and {f[svdb_s_f1]:.1f} |
| AF F1 by record, 2017 challenge | Folds | {f[cinc2017_af_f1]:.1f} |
| VF of 8 s or more that alerts, cudb and vfdb | Folds | {f[lethal_caught]:.1f}% |
| The same within 10 s | Folds | {f[lethal_within_10s]:.1f}% |
| VT of 8 s or more that alerts | Folds | {f[lethal_vt_caught]:.1f}% |
| Other time there with no VF alert | Folds | {f[lethal_specificity]:.1f}% |
| Other time there with no VF or VT alert | Folds | {f[lethal_quiet]:.1f}% |
| False asystole, VF and VT alerts a day, DS2 and svdb | Both | {f[holter_false_per_day]:.1f} |
| 2015 challenge score | Folds | {f[icu_score]:.1f} |
| Its true alarms that are kept | Folds | {f[icu_true_kept]:.1f}% |
| Its false alarms that are dropped | Folds | {f[icu_false_dropped]:.1f}% |
| Mean error of the median PR interval, LUDB | Folds | {f[ludb_pr_error_ms]:.1f} ms |

## Known failures

- A supraventricular beat that is hardly early, or a sustained atrial tachycardia, is mostly labelled N.
- An early beat that is conducted aberrantly is often labelled V, and a ventricular beat that looks normal in
  this lead is labelled S or N. A short VT of such beats is missed.
- Fusion beats are seldom labelled F. Paced beats are labelled N or Q.
- Atrial flutter and frequent atrial ectopy can pass for AF. Episodes under about 15 beats are missed.
- P waves were labelled in one lead of a few resting records. High-grade block has no test set of real
  records, and is missed where the lead hardly shows P waves.
- Bundle branch block or pacing over 100 a minute can pass for VT.
- A lead that swings between its rails can raise asystole in place of `lead_off`.
- Chest compressions and other rhythmic artefact can raise VF or VT.
- A QRS under 30 µV is not seen.
- Nothing was tested on children, or against labelled ECG from a chest strap.
"""


def card(version: str, figures: Figures, record_counts: Mapping[str, int]) -> str:
    """The card of a model with these figures."""
    return _CARD.format(version=version, folds=FOLDS, f=figures, n=record_counts)
