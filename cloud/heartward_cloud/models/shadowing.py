"""Run the shadows in the review process, when it has no gap to analyse. The live path never sees them."""

import logging
import random
import time
from collections import deque
from collections.abc import Callable

from heartward_cloud.models import registry, shadows
from heartward_cloud.models.ecg_comparison import EcgComparer
from heartward_cloud.models.package import ModelName
from heartward_cloud.models.serving import open_version
from heartward_cloud.models.shadows import Comparison, Shadow
from heartward_cloud.monitor.review import Reviewer
from heartward_cloud.services import Services
from heartward_cloud.store import patients
from heartward_cloud.store.patients import Patient
from heartward_cloud.worker import OUTAGE, Every

logger = logging.getLogger(__name__)

ROUND_INTERVAL_S = 10.0
# The work in each of the reviewer's steps, which makes about a quarter of a core.
SLICE_S = Reviewer.interval_s / 4

Comparer = Callable[[Patient, int], Comparison | None]


class ShadowingReviewer(Reviewer):
    """Goes round the admitted patients in a random order, so that several reviewers seldom meet."""

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._round = Every(services.clock, ROUND_INTERVAL_S)
        self._waiting: deque[tuple[Shadow, Patient]] = deque()
        self._comparers: dict[Shadow, Comparer] = {}

    def step(self) -> bool:
        """Review a gap or, if there is none, compare for a moment."""
        if super().step():
            return True
        if self._round.due():
            self._plan()
        until_s = time.monotonic() + SLICE_S
        while self._waiting and time.monotonic() < until_s:
            shadow, patient = self._waiting.popleft()
            try:
                self._compare(shadow, patient)
            except OUTAGE:
                raise
            except Exception as error:
                logger.exception("the shadow of %s model %s failed", shadow.model, shadow.candidate)
                self._waiting = deque(each for each in self._waiting if each[0] != shadow)
                with self.services.database.write() as connection:
                    shadows.stop(connection, shadow, str(error).partition("\n")[0] or type(error).__name__)
        return False

    def _plan(self) -> None:
        with self.services.database.read() as connection:
            running = [shadow for shadow in shadows.latest(connection).values() if shadow.running]
            self._comparers = {each: made for each, made in self._comparers.items() if each in running}
            self._waiting = deque(each for each in self._waiting if each[0] in running)
            if running and not self._waiting:
                work = [
                    (shadow, patient)
                    for patient in patients.search(connection, admitted=True)
                    for shadow in running
                ]
                self._waiting.extend(random.sample(work, len(work)))

    def _compare(self, shadow: Shadow, patient: Patient) -> None:
        if shadow not in self._comparers:
            self._comparers[shadow] = _comparer(self.services, shadow)
        with self.services.database.read() as connection:
            from_us = shadows.mark_us(connection, shadow.model, patient.id)
        if (found := self._comparers[shadow](patient, from_us)) is not None:
            with self.services.database.write() as connection:
                shadows.record(connection, shadow, patient.id, from_us, found)


def _comparer(services: Services, shadow: Shadow) -> Comparer:
    name = shadow.model
    sides = [
        {str(name): open_version(services, name, version)} for version in (shadow.baseline, shadow.candidate)
    ]
    if name is ModelName.ECG:
        return EcgComparer(services, sides)
    # These analysers are slow to import, and the review process seldom needs them.
    from heartward_cloud.models.study_comparison import RiskComparer, StudyComparer

    if name is ModelName.RISK:
        return RiskComparer(services, sides)
    if name is ModelName.ECHO_RCNN:
        with services.database.read() as connection:
            version = registry.serving(connection)[ModelName.ECHO]
        segmentation = open_version(services, ModelName.ECHO, version)
        sides = [{ModelName.ECHO: segmentation, **side} for side in sides]
    return StudyComparer(services, name, sides)
