"""The connections and shared state that every cloud process starts from."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from redis import Redis
from sqlalchemy.exc import ProgrammingError

from heartward_cloud.alerts.board import AlertBoard
from heartward_cloud.buffer.client import connect
from heartward_cloud.buffer.contents import Buffer
from heartward_cloud.buffer.directory import DirectoryCache
from heartward_cloud.buffer.streams import share_of
from heartward_cloud.settings import Settings, load_settings
from heartward_cloud.store.database import SQL_OUTAGE, Database
from heartward_cloud.telemetry.progress import Progress
from heartward_cloud.trust import Trust
from heartward_shared.clock import Clock, now_us
from heartward_shared.errors import HeartwardError


def _password(file: Path | None) -> str | None:
    return None if file is None else file.read_text().strip()


class Services:
    """Nothing connects until it is first used, so a process can start during an outage."""

    def __init__(self, settings: Settings, clock: Clock = now_us) -> None:
        self.settings = settings
        self.clock = clock
        self.database = Database(settings.database_url, _password(settings.database_password_file))
        self.redis = self.connect_redis()
        self.buffer = Buffer(self.redis)
        self.directory = DirectoryCache(self.redis, self.database, clock)
        self.board = AlertBoard(self.redis, self.database, clock)
        self.trust = Trust(settings.trust_dir, clock)
        self.shards = share_of(settings.worker_index, settings.worker_count)
        self.progress = Progress(clock, settings.hung_after_s)

    def connect_redis(self) -> Redis:
        """Make a client with connections of its own."""
        return connect(self.settings.redis_url, _password(self.settings.redis_password_file))

    def close(self) -> None:
        """Close the connections."""
        self.redis.close()
        self.database.close()


@contextmanager
def open_services() -> Iterator[Services]:
    """Set up a command from the environment. An outage that it does not outlast becomes a one-line error."""
    with closing(Services(load_settings())) as services:
        try:
            yield services
        except (*SQL_OUTAGE, ProgrammingError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise HeartwardError(f"the database is unreachable or not migrated: {cause}") from error
