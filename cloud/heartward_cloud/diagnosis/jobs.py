"""Work through the queue of studies beside the rounds of verdicts."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from heartward_analysis.echo import EchoAnalyser, EchoRefusedError, EchoStudy
from heartward_analysis.twelve_lead.beats import UnreadableEcgError
from heartward_analysis.twelve_lead.reader import TwelveLeadReader
from heartward_analysis.twelve_lead.strips import Strip
from heartward_cloud.diagnosis import studies
from heartward_cloud.diagnosis.studies import LEASE_US, Finished, Status, Study
from heartward_cloud.diagnosis.upload import StudyKind
from heartward_cloud.services import Services
from heartward_cloud.worker import Every
from heartward_shared.clock import US_PER_S

logger = logging.getLogger(__name__)

# A study on which this many workers have died is taken to be the cause.
MAX_ATTEMPTS = 4
RENEWALS_PER_LEASE = 3
_COULD_NOT = "the analysis could not be finished; upload the study again, and see the diagnosis process's log"


def measure_echo(analyser: EchoAnalyser, content: bytes) -> Finished:
    """Run stage 2 on a stored study."""
    result = analyser.analyse(EchoStudy.from_bytes(content))
    return Finished(Status.DONE, result=result.summary(), picture=result.overlay_png)


def read_twelve_lead(reader: TwelveLeadReader, content: bytes) -> Finished:
    """Read and draw a stored strip."""
    # Matplotlib takes half a second and 40 MB, which a ward with no twelve-lead uploads need not pay.
    from heartward_analysis.twelve_lead.picture import draw

    reading = reader.read(Strip.from_bytes(content))
    return Finished(Status.DONE, result=reading.summary(), picture=draw(reading))


class JobRunner:
    """Takes one study of one kind at a time, on its own thread, so that nothing waits for a long echo."""

    def __init__(self, services: Services, kind: StudyKind, analyse: Callable[[bytes], Finished]) -> None:
        self._services = services
        self._kind = kind
        self._analyse = analyse
        self._thread = ThreadPoolExecutor(1)
        self._job: tuple[Study, Future[Finished]] | None = None
        self._renewal = Every(services.clock, LEASE_US / US_PER_S / RENEWALS_PER_LEASE)

    def step(self) -> None:
        """Store a finished study or hold on to a running one, and start the next if there is room."""
        if self._job is not None and self._job[1].done():
            self._finish()
        if self._job is None:
            self._start()
        elif self._renewal.due():
            with self._services.database.write() as connection:
                studies.renew(connection, self._services.clock(), self._job[0])

    def close(self) -> None:
        """Finish the study in hand."""
        self._thread.shutdown()
        self._finish()

    def _start(self) -> None:
        database, now_us = self._services.database, self._services.clock()
        with database.read() as connection:
            waiting = studies.next_waiting(connection, now_us, self._kind)
        if waiting is None:
            return
        with database.write() as connection:
            if (study := studies.claim(connection, now_us, waiting)) is None:
                return
            content = studies.content(connection, study)
        self._job = study, self._thread.submit(self._run, study, content)

    def _run(self, study: Study, content: bytes) -> Finished:
        if study.attempts > MAX_ATTEMPTS:
            return Finished(Status.FAILED, _COULD_NOT)
        try:
            return self._analyse(content)
        except (EchoRefusedError, UnreadableEcgError) as refusal:
            return Finished(Status.REFUSED, str(refusal))
        except Exception:
            logger.exception("study %s could not be analysed", study.id)
            return Finished(Status.FAILED, _COULD_NOT)

    def _finish(self) -> None:
        if self._job is not None:
            study, future = self._job
            finished = future.result()
            with self._services.database.write() as connection:
                studies.finish(connection, study, finished)
            self._job = None
