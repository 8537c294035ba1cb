import io
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import inspect, text

from heartward_cloud.api.app import create_app
from heartward_cloud.services import Services
from heartward_cloud.store import counters, gaps
from heartward_cloud.store.database import Database, upgrade
from heartward_cloud.upkeep import backup
from heartward_cloud.upkeep.backup_file import read_parts, write_parts
from heartward_shared.errors import HeartwardError
from tests.support.furnished import furnish


def empty_host(cloud, folder, url=None):
    folder.mkdir()
    changes = {"database_url": url or f"sqlite:///{folder}/db", "trust_dir": folder / "trust"}
    return cloud.services.settings.model_copy(update=changes)


@pytest.fixture(params=["sqlite", "postgresql"])
def target_url(request):
    if request.param == "sqlite":
        return None
    url, name = request.getfixturevalue("postgres_url"), f"restored_{id(request)}"
    with closing(Database(url)) as database, database.read() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        connection.exec_driver_sql(f"DROP DATABASE IF EXISTS {name}")
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


def test_an_empty_host_serves_what_was_backed_up(
    either_cloud, target_url, tmp_path, admin, rows_of, monkeypatch
):
    monkeypatch.setattr(backup, "PART_BYTES", 1000)
    cloud, file = either_cloud, tmp_path / "backup"
    patient = furnish(cloud)
    cloud.api.patch(f"/patients/{patient.id}", json={"birth_date": "1951-03-14"}).raise_for_status()
    cloud.services.board.record()
    (tmp_path / "secrets/north").mkdir(parents=True)
    (tmp_path / "secrets/north/bundle.json").write_text("a bundle")
    rows = rows_of(cloud.services.database)

    admin(cloud.services.settings, "backup", file, "--secrets-dir", tmp_path / "secrets")
    cloud.services.redis.flushall()
    routes = [f"/patients/{patient.id}/{each}" for each in ("assessments", "observations", "vitals", "beats")]
    routes += ["/alerts?active=true", f"/patients/{patient.id}/ecg"]
    answers = [cloud.api.get(route).raise_for_status().json() for route in routes]
    cloud.services.redis.flushall()
    settings = empty_host(cloud, tmp_path / "new", target_url)
    admin(settings, "restore", "-", "--secrets-dir", tmp_path / "new", stdin=file.read_bytes())

    assert file.stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "new/north/bundle.json").read_text() == "a bundle"
    with closing(Services(settings, cloud.clock)) as restored:
        copy = rows_of(restored.database)
        assert [row.action for row in copy.pop("audit")].count("admin restore") == 1
        copy["counters"] = [row for row in copy["counters"] if row.name != backup.LAST_BACKUP]
        assert {name: set(map(repr, each)) for name, each in copy.items()} == {
            name: set(map(repr, each)) for name, each in rows.items() if name != "audit"
        }
        assert restored.trust.cloud_authority() == cloud.services.trust.cloud_authority()
        api = TestClient(create_app(restored), str(cloud.api.base_url), headers=cloud.api.headers)
        assert [api.get(route).raise_for_status().json() for route in routes] == answers
        assert answers[-1]["segments"]
        assert answers[-2]["items"]
        with restored.database.write() as connection:
            gaps.add(connection, 0, [gaps.Gap("ox", 0, 1)])
            if target_url:
                assert connection.scalar(text("SELECT count(*) FROM blocks_default")) == 0


def test_a_backup_of_an_older_release_is_migrated(cloud, tmp_path, admin, rows_of):
    old = cloud.services.settings.model_copy(update={"database_url": f"sqlite:///{tmp_path}/old"})
    out = io.BytesIO()
    with closing(Services(old)) as services:
        with services.database.write() as connection:
            upgrade(connection, "0001")
            counters.put(connection, "kept", 7)
        backup.back_up(services, out)

    settings = empty_host(cloud, tmp_path / "new")
    admin(settings, "restore", "-", stdin=out.getvalue())

    with closing(Database(settings.database_url)) as database:
        rows = rows_of(database)
    assert ("kept", 7) in rows["counters"]
    assert rows.keys() == rows_of(cloud.services.database).keys()


def test_restore_overwrites_nothing_and_takes_no_part_of_a_bad_backup(cloud, tmp_path, admin):
    whole = admin(cloud.services.settings, "backup", "-").stdout_bytes
    settings = empty_host(cloud, tmp_path / "new")

    with pytest.raises(HeartwardError, match="already has tables"):
        admin(cloud.services.settings, "restore", "-", stdin=whole)
    for content, cause in ((whole[:-1], "cut short"), (b"PGDMP", "not a backup")):
        with pytest.raises(HeartwardError, match=cause):
            admin(settings, "restore", "-", stdin=content)
    with closing(Services(settings)) as services:
        assert (inspect(services.database.engine).get_table_names(), settings.trust_dir.exists()) == (
            [],
            False,
        )
        services.trust.cloud_authority()
    with pytest.raises(HeartwardError, match="another site's"):
        admin(settings, "restore", "-", stdin=whole)


def test_a_backup_that_fails_leaves_no_file_and_is_not_counted(cloud, tmp_path, admin):
    (tmp_path / "out").mkdir()
    elsewhere = cloud.services.settings.model_copy(update={"trust_dir": tmp_path / "nothing"})

    with pytest.raises(HeartwardError, match="holds no authority"):
        admin(elsewhere, "backup", tmp_path / "out/backup")

    assert list((tmp_path / "out").iterdir()) == []
    with cloud.services.database.read() as connection:
        assert counters.read(connection, backup.LAST_BACKUP) == 0


@given(st.lists(st.tuples(st.text("ab", min_size=1), st.binary()), max_size=3), st.data())
def test_parts_come_back_and_any_damage_is_noticed(parts, data):
    out = io.BytesIO()
    write_parts(parts, out)
    damaged = bytearray(out.getvalue())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= 1 << data.draw(st.integers(0, 7))

    assert list(read_parts(io.BytesIO(out.getvalue()))) == parts
    with pytest.raises(HeartwardError):
        list(read_parts(io.BytesIO(damaged)))
