"""Keep a worker on the promoted models, without ever making it wait for SQL or for a load."""

import logging
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, TypeVar

from sqlalchemy.exc import SQLAlchemyError

from heartward_analysis.model_folder import Model, load_model
from heartward_cloud.models import registry
from heartward_cloud.models.package import ModelName
from heartward_cloud.models.trial import open_tried
from heartward_cloud.services import Services
from heartward_cloud.worker import Every
from heartward_shared.errors import HeartwardError

logger = logging.getLogger(__name__)

# How soon a rollback takes hold; each look is one small query.
POLL_INTERVAL_S = 2.0
# A refused version is tried again this often, since adding it again mends a damaged copy.
RETRY_INTERVAL_S = 60.0

Built = TypeVar("Built")


def open_version(services: Services, name: ModelName, version: str | None) -> Model:
    """Open a stored version that passes its trial or, for None, the installed model."""
    if version is None:
        return load_model(name, services.settings.models_dir)
    with services.database.read() as connection:
        content = registry.content(connection, name, version)
    return open_tried(name, content)


class Serving(Generic[Built]):
    """`built` is what `build` made of the newest models that could be used.

    A worker that starts while SQL is down runs the installed models until SQL is back.
    """

    def __init__(
        self,
        services: Services,
        role: str,
        names: Collection[ModelName],
        build: Callable[[Mapping[str, Model]], Built],
    ) -> None:
        self._services, self._role, self._build = services, role, build
        self._models: dict[str, Model] = {name: open_version(services, name, None) for name in names}
        self._versions: dict[ModelName, str | None] = dict.fromkeys(names)
        self._refusals: dict[ModelName, tuple[str | None, str]] = {}
        self._reported: object = None
        self._newest = build(self._models)
        self._poll = Every(services.clock, POLL_INTERVAL_S)
        self._retry = Every(services.clock, RETRY_INTERVAL_S)
        self._thread = ThreadPoolExecutor(1)
        self._looking: Future[None] | None = None
        with suppress(SQLAlchemyError):
            self._follow()
        self.built = self._newest

    def changed(self) -> bool:
        """Say whether `built` has just been replaced. Call it at every step."""
        if (self._looking is None or self._looking.done()) and self._poll.due():
            self._looking = self._thread.submit(self._look)
        before, self.built = self.built, self._newest
        return self.built is not before

    def _look(self) -> None:
        try:
            self._follow()
            self._report()
        except SQLAlchemyError:
            return  # The workers that need SQL say so.
        except Exception:
            logger.exception("the promoted models could not be followed")

    def _follow(self) -> None:
        with self._services.database.read() as connection:
            wanted = registry.serving(connection)
        retry = self._retry.due()
        for name, version in self._versions.items():
            if wanted[name] == version:
                self._refusals.pop(name, None)
            elif retry or name not in self._refusals or self._refusals[name][0] != wanted[name]:
                self._adopt(name, wanted[name])

    def _adopt(self, name: ModelName, version: str | None) -> None:
        try:
            models = {**self._models, name: open_version(self._services, name, version)}
            built = self._build(models)
        except HeartwardError as error:
            logger.error("%s model %s goes on serving: %s", name, self._models[name].version, error)
            self._refusals[name] = version, str(error)
            return
        logger.info("changing to %s model %s", name, models[name].version)
        self._models, self._newest, self._versions[name] = models, built, version
        self._refusals.pop(name, None)

    def _report(self) -> None:
        problems = {name: problem for name, (_, problem) in self._refusals.items()}
        running = {name: (self._models[name].version, problems.get(name)) for name in self._versions}
        if running != self._reported:
            settings = self._services.settings
            with self._services.database.write() as connection:
                registry.report_use(
                    connection, self._role, settings.worker_index, settings.worker_count, running
                )
            self._reported = running
