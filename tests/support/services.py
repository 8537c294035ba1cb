"""Servers that the whole run shares."""

import secrets

import pytest

from tests.support.servers import mosquitto_server, postgres_server, redis_server


@pytest.fixture(scope="session")
def redis_url():
    """One Redis for the whole run: flush it before relying on its being empty."""
    with redis_server() as server:
        yield server.url


@pytest.fixture(scope="session")
def mqtt_url():
    """One open Mosquitto for the whole run."""
    with mosquitto_server() as server:
        yield server.url


@pytest.fixture(scope="session")
def postgres_url():
    """One PostgreSQL for the whole run."""
    with postgres_server() as server:
        yield server.url


@pytest.fixture
def empty_postgres_url(postgres_url):
    """A database of this test's own."""
    import psycopg

    name = f"test_{secrets.token_hex(8)}"
    with psycopg.connect(postgres_url.replace("+psycopg", ""), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_url.rpartition('/')[0]}/{name}"
