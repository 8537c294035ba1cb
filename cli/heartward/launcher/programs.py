"""Find the servers that Heartward runs on, installing conda-forge's build of any that is missing."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

from platformdirs import user_cache_path

from heartward_shared.errors import HeartwardError

# The conda-forge package that holds each program.
_PACKAGES = {
    "mosquitto": "mosquitto",
    "mosquitto_pub": "mosquitto",
    "redis-server": "redis-server",
    "postgres": "postgresql",
    "initdb": "postgresql",
}
# Distributions put servers here, and leave these off an ordinary user's PATH.
_SBIN_FOLDERS = ("/usr/local/sbin", "/usr/sbin", "/sbin", "/opt/homebrew/sbin")


class ProgramMissingError(HeartwardError):
    """A server is not installed and could not be fetched."""


def find_program(name: str) -> Path:
    """Locate a program on PATH, in an sbin folder or, failing those, in the user's cache."""
    if found := shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *_SBIN_FOLDERS])):
        return Path(found)
    prefix = _installed_prefix(_PACKAGES[name])
    return next(prefix.glob(f"*bin/{name}"))


def _installed_prefix(package: str) -> Path:
    # Root gets the system's cache, which the ordinary user that PostgreSQL insists on can read.
    cache = user_cache_path("heartward", use_site_for_root=True, ensure_exists=True)
    prefix = cache / package
    complete = prefix / ".complete"
    with (cache / f"{package}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Installing {package} from conda-forge into {prefix}", file=sys.stderr)
            asyncio.run(_install(package, prefix, cache / "downloads"))
            complete.touch()
    return prefix


async def _install(package: str, prefix: Path, downloads: Path) -> None:
    import rattler
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    try:
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, downloads, execute_link_scripts=False, show_progress=False)
    except (GatewayError, InstallerError, SolverError) as error:
        raise ProgramMissingError(
            f"{package} is not installed, and fetching it from conda-forge failed: {error}. "
            "Install it with the system's package manager."
        ) from error
