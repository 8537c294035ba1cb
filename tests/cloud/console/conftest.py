from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from heartward_cloud.store import users
from heartward_shared.ports import free_port
from tests.support.browser import CHROMIUM, chromium, sign_in
from tests.support.cloud import Cloud, RunningClock
from tests.support.receivers import serving

PASSWORD = "four plain words together"
# Notes the pitch of each burst that the page sounds.
EAR = """
window.tones = [];
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function () { tones.push(this.frequency.value); start.call(this); };
"""
expect.set_options(timeout=30_000)


class Station:
    """A browser in front of a cloud whose API can be stopped and started."""

    def __init__(self, cloud, context):
        self.cloud, self.context, self.page = cloud, context, context.new_page()
        self._port, self._running = free_port(), ExitStack()
        self.start_api()

    def start_api(self):
        self.origin = self._running.enter_context(serving(self.cloud.app, self._port))

    def stop_api(self):
        self._running.close()

    def open(self, path="ward", role="nurse", *, wall_screen=False, **details):
        """Sign in as a new user, and give the page."""
        user = users.User(name=f"the.{role}", role=users.Role(role), **details)
        with self.cloud.services.database.write() as connection:
            users.add(connection, user, PASSWORD)
        self.page.goto(f"{self.origin}/#/{path}")
        sign_in(self.page, user.name, PASSWORD, wall_screen=wall_screen)
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        return self.page


@pytest.fixture
def cloud(tmp_path, redis_url):
    made = Cloud(f"sqlite:///{tmp_path}/heartward.db", redis_url, tmp_path, RunningClock())
    with closing(made.services):
        yield made


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium on PATH")
    with chromium() as running:
        yield running


@pytest.fixture
def station(cloud, browser):
    """Any script error, or any request to another host, fails the test."""
    errors, urls = [], []
    with closing(browser.new_context(viewport={"width": 1400, "height": 900})) as context:
        context.add_init_script(EAR)
        context.on("weberror", lambda error: errors.append(error.error.message))
        context.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
        made = Station(cloud, context)
        made.page.on("dialog", lambda question: question.accept())
        yield made
    made.stop_api()
    assert errors == []
    assert [url for url in urls if not url.startswith(made.origin)] == []
