import re
from pathlib import Path

import pytest

from heartward.logs import log_to_stderr
from heartward_cloud.settings import ENV_PREFIX, Settings, load_settings
from heartward_shared.errors import HeartwardError

ROOT = Path(__file__).parents[2]
SOURCES = [*ROOT.glob("*/heartward*/**/*.py"), *ROOT.glob("benchmarks/**/*.py"), ROOT / "docker-compose.yml"]
REQUIRED = {"DATABASE_URL": "sqlite://", "REDIS_URL": "redis://localhost", "TRUST_DIR": "trust"}


def documented():
    cells = re.findall(r"^\| (`[A-Z].*?) \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    return [name for cell in cells for name in re.findall(r"`(\w+)`", cell)]


def names_in(source):
    """Variables that a file spells out, and the fields of each settings class in it that has a prefix."""
    yield from re.findall(r"HEARTWARD_([A-Z_]*[A-Z])\b", source)
    for prefix, fields in re.findall(r'env_prefix="HEARTWARD_(\w*)".*\n\n((?:    .+\n)+)', source):
        yield from (prefix + name.upper() for name in re.findall(r"^    (\w+):", fields, re.MULTILINE))


@pytest.fixture
def environment(monkeypatch):
    def add(**variables):
        for name, value in (REQUIRED | variables).items():
            monkeypatch.setenv(ENV_PREFIX + name, value)

    return add


def test_the_reference_lists_each_setting_once_and_no_other():
    used = {name for path in SOURCES for name in names_in(path.read_text())}

    assert sorted(documented()) == sorted(used | {name.upper() for name in Settings.model_fields})


def test_no_setting_of_another_tier_is_taken_for_a_typo(environment):
    environment(**{name: "1" for name in documented() if name.lower() not in Settings.model_fields})

    assert load_settings().retention_days is None


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("RETENTION_DAYS", "0", "greater than or equal to 4"),
        ("RETENTION_DAY", "30", "did you mean HEARTWARD_RETENTION_DAYS"),
        ("DATABASE_URL", "", "required"),
        ("DATABASE_CAPACITY_GB", "nan", "finite"),
        ("DATABASE_DISK", "/no/such/folder", "directory"),
        ("BROKER_URL", "broker:8883", "looks like mqtts://"),
        ("WORKER_INDEX", "1", "below"),
    ],
)
def test_a_bad_setting_is_refused_by_name(environment, name, value, cause):
    environment(**{name: value})

    with pytest.raises(HeartwardError, match=f"{ENV_PREFIX}{name}.*{cause}"):
        load_settings()


def test_a_bad_log_format_is_refused(environment):
    environment(LOG_FORMAT="xml")

    with pytest.raises(HeartwardError, match="HEARTWARD_LOG_FORMAT must be one of text, json"):
        log_to_stderr()
