"""Stage 2: the left ventricle's ejection fraction from apical echocardiograms."""

from heartward_analysis.echo.analyser import EchoAnalyser
from heartward_analysis.echo.results import EchoRefusedError, EchoResult, EchoVerdict, Method, View
from heartward_analysis.echo.study import MAX_STUDY_FILES, EchoStudy, prepare_study

__all__ = [
    "MAX_STUDY_FILES",
    "EchoAnalyser",
    "EchoRefusedError",
    "EchoResult",
    "EchoStudy",
    "EchoVerdict",
    "Method",
    "View",
    "prepare_study",
]
