import ssl
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from heartward.launcher.programs import find_program
from heartward_cloud.trust import EXPIRY_WARNING_US, SERVICE_USER, Trust
from heartward_cloud.trust.broker import run_broker
from heartward_shared.clock import DAY_US, US_PER_S, now_us, to_datetime
from heartward_shared.endpoint import Endpoint
from heartward_shared.errors import HeartwardError
from heartward_shared.mqtt import Connection
from heartward_shared.ports import LOOPBACK, free_port, is_listening
from tests.support.waiting import wait_for

CLOUD_URL = "mqtts://cloud.example:8883"


class Calendar:
    def __init__(self):
        self.days = 0

    def __call__(self):
        return now_us() + self.days * DAY_US


@pytest.fixture
def calendar():
    return Calendar()


@pytest.fixture
def trust(tmp_path, calendar):
    return Trust(tmp_path / "trust", calendar)


def verify(certificate, authority, host, time_us):
    store = Store([x509.load_pem_x509_certificate(authority.encode())])
    verifier = (
        PolicyBuilder().store(store).time(to_datetime(time_us)).build_server_verifier(x509.DNSName(host))
    )
    return verifier.verify(x509.load_pem_x509_certificate(certificate.encode()), [])


def test_processes_that_start_together_agree_on_private_secrets(tmp_path):
    def first_start(_):
        trust = Trust(tmp_path / "a")
        return trust.service_password(), trust.cloud_authority()

    with ThreadPoolExecutor(8) as pool:
        (answer,) = set(pool.map(first_start, range(8)))
    assert answer[0] != Trust(tmp_path / "b").service_password()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "a").glob("[!.]*")} == {0o600}


def test_a_gateway_can_pose_as_its_own_ward_broker_only(trust):
    issued = trust.enrol_gateway("east", CLOUD_URL, ["East.Example", "cloud.example"])
    ward_authority = trust.enrol_device("patch").credential.ward_authority
    assert verify(issued.ward_certificate, ward_authority, "east.example", now_us())
    with pytest.raises(VerificationError):
        verify(issued.ward_certificate, ward_authority, "west.example", now_us())
    with pytest.raises(VerificationError):
        verify(issued.ward_certificate, issued.bundle.cloud_authority, "cloud.example", now_us())


def test_a_gateway_with_an_unset_clock_accepts_the_cloud(trust):
    certificate = trust.server_certificate("broker", ["cloud.example"]).read_text()
    assert verify(certificate, trust.cloud_authority(), "cloud.example", 60 * US_PER_S)


@pytest.mark.parametrize(
    ("url", "hosts", "cause"),
    [
        (CLOUD_URL, ["*.example"], "neither a host name"),
        (CLOUD_URL, ["east.example:8883"], "neither a host name"),
        ("mqtt://cloud.example", [], "mqtts://"),
    ],
)
def test_an_unsafe_enrolment_is_refused(trust, url, hosts, cause):
    with pytest.raises(HeartwardError, match=cause):
        trust.enrol_gateway("east", url, hosts)


def test_nothing_nears_expiry_in_nineteen_years_and_the_first_bundle_still_works(trust, calendar):
    issued = trust.enrol_gateway("east", CLOUD_URL, ["east.example"])
    ward_authority = trust.enrol_device("patch").credential.ward_authority
    ward_certificate = issued.ward_certificate
    assert trust.renewed_ward_certificate(ward_certificate) == ward_certificate
    for day in range(0, 19 * 365, 80):
        calendar.days = day
        assert min(trust.expiries_us().values()) - calendar() > EXPIRY_WARNING_US
        served = trust.server_certificate("broker", ["cloud.example"]).read_text()
        ward_certificate = trust.renewed_ward_certificate(ward_certificate)
        assert verify(served, issued.bundle.cloud_authority, "cloud.example", calendar())
        assert verify(ward_certificate, ward_authority, "east.example", calendar())
    assert trust.cloud_authority() != issued.bundle.cloud_authority


def test_a_certificate_that_nobody_renews_shows_as_expiring(trust, calendar):
    trust.server_certificate("api", [], for_browsers=True)
    calendar.days = 340
    assert [name for name, us in trust.expiries_us().items() if us - calendar() < EXPIRY_WARNING_US] == [
        "api"
    ]


def test_a_damaged_authority_is_reported_and_left_alone(trust, tmp_path):
    trust.cloud_authority()
    path = tmp_path / "trust" / "cloud-authority.pem"
    path.write_text("damaged")
    with pytest.raises(HeartwardError, match=r"cloud-authority\.pem is damaged"):
        trust.cloud_authority()
    assert path.read_text() == "damaged"


def test_a_replaced_authority_signs_the_servers_afresh(trust, tmp_path):
    trust.server_certificate("broker", [])
    (tmp_path / "trust" / "cloud-authority.pem").unlink()
    served = trust.server_certificate("broker", []).read_text()
    assert verify(served, trust.cloud_authority(), "localhost", now_us())


@contextmanager
def cloud_broker(trust, folder, gateway_hashes):
    port, stop = free_port(), threading.Event()
    options = {"mosquitto": find_program("mosquitto"), "host": LOOPBACK, "port": port, "names": []}
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(run_broker, trust, folder, **options, gateway_hashes=gateway_hashes, stop=stop)
        try:
            wait_for(lambda: run.done() or is_listening(port), "the broker")
            yield port
        finally:
            stop.set()
        run.result()


def connect(trust, port, user, password):
    return Connection(Endpoint(LOOPBACK, port, True, user, password, trust.cloud_authority()))


def test_a_gateway_is_admitted_and_thrown_out_without_a_restart(trust, tmp_path, caplog):
    hashes = {}
    issued = trust.enrol_gateway("east", CLOUD_URL)
    with (
        cloud_broker(trust, tmp_path, hashes.copy) as port,
        connect(trust, port, SERVICE_USER, trust.service_password()) as service,
        connect(trust, port, "east", issued.bundle.password) as gateway,
    ):
        pid = (tmp_path / "mosquitto.pid").read_text()
        wait_for(lambda: "refused east" in caplog.text, "a refusal")
        hashes["east"] = issued.password_hash
        wait_for(lambda: gateway.connected, "admission")
        hashes.clear()
        wait_for(lambda: not gateway.connected, "revocation")
        assert service.connected
        assert (tmp_path / "mosquitto.pid").read_text() == pid


def test_known_gateways_get_in_after_a_restart_without_sql(trust, tmp_path):
    issued = trust.enrol_gateway("east", CLOUD_URL)

    def sql_is_down():
        raise HeartwardError("no database")

    for lookup in (lambda: {"east": issued.password_hash}, sql_is_down):
        with (
            cloud_broker(trust, tmp_path, lookup) as port,
            connect(trust, port, "east", issued.bundle.password) as gateway,
        ):
            wait_for(lambda: gateway.connected, "admission")


def test_the_running_broker_serves_its_renewed_certificate(trust, tmp_path, calendar):
    with cloud_broker(trust, tmp_path, dict) as port:
        first = ssl.get_server_certificate((LOOPBACK, port))
        calendar.days = 300
        wait_for(lambda: ssl.get_server_certificate((LOOPBACK, port)) != first, "renewal", interval_s=0.3)
        with connect(trust, port, SERVICE_USER, trust.service_password()) as service:
            wait_for(lambda: service.connected, "a verified connection")
