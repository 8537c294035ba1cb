import gzip
import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from typer.testing import CliRunner

from heartward.commands.data import app

MITDB = "/physionet.org/files/mitdb/1.0.0/"
SIGNAL = bytes(range(256)) * 400


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Range"]))
        if self.path not in self.server.files:
            self.send_error(404)
            return
        start = int((self.headers["Range"] or "bytes=0-")[6:-1])
        body = self.server.files[self.path][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.cut_once.pop(self.path, None)])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files, server.requests, server.cut_once = {}, [], {}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(mirror, tmp_path):
    options = ["--data", str(tmp_path), "--mirror", f"http://127.0.0.1:{mirror.server_port}"]
    return lambda *arguments: CliRunner().invoke(app, [*arguments, *options], catch_exceptions=False)


def publish(mirror, base, files):
    sums = "".join(f"{hashlib.sha256(body).hexdigest()} {name}\n" for name, body in files.items())
    mirror.files |= {base + name: body for name, body in {**files, "SHA256SUMS.txt": sums.encode()}.items()}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, body in files.items():
            archive.writestr(name, body)
    return buffer.getvalue()


def names_in(folder):
    return {path.name for path in folder.rglob("*") if path.is_file()}


def test_only_wanted_files_are_fetched_with_their_licence(mirror, run, tmp_path):
    publish(
        mirror, MITDB, {"100.dat": SIGNAL, "x_mitdb/x_108.dat": b"", "../1.dat": b"", "LICENSE.txt": b"Terms"}
    )
    assert run("mitdb").exit_code == 0
    assert names_in(tmp_path) == {"100.dat", "LICENSE.txt", "SHA256SUMS.txt", "SOURCE.txt"}
    assert "Moody & Mark 2001" in (tmp_path / "mitdb/SOURCE.txt").read_text()
    assert [line.split()[0] for line in run().stdout.splitlines() if line.endswith("yes")] == ["mitdb"]


def test_a_broken_transfer_resumes_where_it_stopped(mirror, run, tmp_path):
    publish(mirror, MITDB, {"100.dat": SIGNAL})
    mirror.cut_once[MITDB + "100.dat"] = 70_000
    assert run("mitdb").exit_code == 0
    assert mirror.requests[-1] == (MITDB + "100.dat", "bytes=70000-")
    assert (tmp_path / "mitdb/100.dat").read_bytes() == SIGNAL


def test_a_second_run_fetches_only_what_is_damaged(mirror, run, tmp_path):
    publish(mirror, MITDB, {"100.dat": SIGNAL, "101.dat": SIGNAL})
    run("mitdb")
    (tmp_path / "mitdb/101.dat").write_bytes(b"rot")
    mirror.requests.clear()
    assert run("mitdb").exit_code == 0
    assert mirror.requests == [(MITDB + "101.dat", None)]


def test_a_wrong_checksum_fails_that_database_alone(mirror, run, tmp_path):
    publish(mirror, MITDB, {"100.dat": SIGNAL})
    publish(mirror, MITDB.replace("mitdb", "svdb"), {"800.dat": SIGNAL})
    mirror.files[MITDB + "100.dat"] = SIGNAL[::-1]
    result = run("mitdb", "vfdb", "svdb")
    assert result.exit_code == 1
    assert "does not match the publisher's checksum" in result.stderr.splitlines()[0]
    assert "404" in result.stderr.splitlines()[1]
    assert names_in(tmp_path / "mitdb") == {"SHA256SUMS.txt"}
    assert "800.dat" in names_in(tmp_path / "svdb")


def test_an_archive_is_unpacked_inside_its_folder_and_fetched_once(mirror, run, tmp_path):
    base = "/physionet.org/files/challenge-2017/1.0.0/"
    archive = zipped({"training2017/A00001.mat": SIGNAL, "../../A00001.hea": b"", "run.sh": b""})
    mirror.files |= {base + "training2017.zip": archive, base + "REFERENCE-v3.csv": b"A00001,N\n"}
    assert [run("cinc2017").exit_code, run("cinc2017").exit_code] == [0, 0]
    kept = {path.name for path in (tmp_path / "cinc2017").iterdir()}
    assert kept == {"A00001.mat", "A00001.hea", "REFERENCE-v3.csv", "training2017.unpacked", "SOURCE.txt"}
    assert mirror.requests.count((base + "training2017.zip", None)) == 1


def test_a_page_in_place_of_an_archive_is_named_and_not_kept(mirror, run, tmp_path):
    mirror.files["/archive.ics.uci.edu/static/public/45/heart+disease.zip"] = b"<html>Sign in</html>"
    assert "not the archive that was expected" in run("uci-heart-disease").stderr
    assert names_in(tmp_path) == set()


def test_camus_needs_consent_and_lands_as_what_training_reads(mirror, run, tmp_path):
    nibabel = pytest.importorskip("nibabel")
    from heartward_training.echo.camus import load_patients

    def frame(scale, value):
        across, down = np.ogrid[-100:100, -150:150]
        inside = (across / 40) ** 2 + (down / 120) ** 2 < scale**2
        return gzip.compress(nibabel.Nifti1Image(inside * np.float32(value), np.eye(4)).to_bytes())

    api = "/humanheart-project.creatis.insa-lyon.fr/database/api/v1/folder"
    frames = {
        f"patient0001/patient0001_{view}_{phase}{suffix}.nii.gz": frame(scale, value)
        for view in ("2CH", "4CH")
        for phase, scale in (("ED", 1), ("ES", 0.8))
        for suffix, value in (("", 200), ("_gt", 1))
    }
    splits = {
        "subgroup_training.txt": "",
        "subgroup_validation.txt": "patient0001\n",
        "subgroup_testing.txt": "",
    }
    mirror.files |= {
        f"{api}?parentType=folder&parentId=63fde55f73e9f004868fb7ac&limit=1000": json.dumps(
            [{"_id": "a1", "name": "patient0001"}]
        ).encode(),
        f"{api}/a1/download": zipped(frames),
        f"{api}/66e27d12961576b1bad4e4e1/download": zipped(splits),
    }

    assert "--accept-terms" in run("camus").stderr
    assert mirror.requests == []
    assert run("camus", "--accept-terms").stderr == ""

    (patient,) = load_patients(tmp_path, "val")
    assert patient.ejection_fraction == pytest.approx(100 * (1 - 0.8**3), abs=1)
