"""What an admin does with models, over REST or from the command line."""

from sqlalchemy import Connection

from heartward_cloud.errors import ConflictError
from heartward_cloud.models import registry, shadows
from heartward_cloud.models.package import ModelName, Package
from heartward_cloud.models.registry import Version
from heartward_cloud.models.shadows import Shadow
from heartward_cloud.models.vetting import vet
from heartward_cloud.services import Services
from heartward_cloud.store.database import new_id


def add(services: Services, model: ModelName, package: Package, user_name: str) -> Version:
    """Store a model that passes its trial. It does not serve yet."""
    cost_ratio = vet(model, package.content)
    version = Version(model, package.version, services.clock(), user_name, cost_ratio, package.card)
    with services.database.write() as connection:
        registry.lock_history(connection, model)
        registry.add(connection, version, package.content)
    return version


def remove(services: Services, model: ModelName, version: str) -> None:
    """Delete a version that neither serves nor runs in shadow. A rollback then skips it."""
    with services.database.write() as connection:
        history = registry.lock_history(connection, model)
        registry.get(connection, model, version)
        shadow = shadows.latest(connection).get(model)
        if version in history[-1:] or (shadow and shadow.running and shadow.candidate == version):
            raise ConflictError(f"version {version} is in use: roll it back, or stop its shadow")
        registry.remove(connection, model, version)
        registry.set_history(connection, model, [each for each in history if each != version])


def start_shadow(services: Services, model: ModelName, version: str) -> None:
    """Compare a version with the one that serves. It raises no alert and changes no record."""
    with services.database.write() as connection:
        history = _history_before(connection, model, version)
        baseline = history[-1] if history else None
        shadows.start(connection, Shadow(model, new_id(), version, baseline, services.clock()))


def stop_shadow(services: Services, model: ModelName) -> None:
    """End a model's shadow, if one is running."""
    with services.database.write() as connection:
        _stop_shadow(connection, model)


def promote(services: Services, model: ModelName, version: str) -> None:
    """Serve a version from now on, if the stored copy still passes its trial."""
    with services.database.read() as connection:
        content = registry.content(connection, model, version)
    vet(model, content)
    with services.database.write() as connection:
        history = _history_before(connection, model, version)
        registry.set_history(connection, model, [*(each for each in history if each != version), version])
        _stop_shadow(connection, model)


def roll_back(services: Services, model: ModelName) -> None:
    """Serve the version from before the last promotion."""
    with services.database.write() as connection:
        if not (history := registry.lock_history(connection, model)):
            raise ConflictError(f"the installed {model} model is serving: there is nothing to roll back")
        registry.set_history(connection, model, history[:-1])
        _stop_shadow(connection, model)


def _history_before(connection: Connection, model: ModelName, version: str) -> list[str]:
    history = registry.lock_history(connection, model)
    registry.get(connection, model, version)
    if version in history[-1:]:
        raise ConflictError(f"version {version} is serving already")
    return history


def _stop_shadow(connection: Connection, model: ModelName) -> None:
    if (shadow := shadows.latest(connection).get(model)) and shadow.running:
        shadows.stop(connection, shadow)
