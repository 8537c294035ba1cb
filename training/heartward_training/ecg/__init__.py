"""Training and evaluation of the single-lead ECG model. Its data and scoring modules need no torch."""

from heartward_training.job import Figures, Job


def train(job: Job) -> None:
    """Train on every training patient outside `job.fold`, and write the model."""
    from heartward_training.ecg.training import train_fold

    train_fold(job, job.fold, job.models_dir)


def evaluate(job: Job) -> Figures:
    """Score a model on patients that it never saw."""
    from heartward_training.ecg.evaluation import evaluate_model

    return evaluate_model(job)
