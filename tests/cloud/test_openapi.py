"""Generated requests, good and bad, against everything that the OpenAPI description promises."""

import subprocess
import sys

from heartward_cloud.api.app import PREFIX
from tests.support.furnished import furnish
from tests.support.receivers import serving

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# A stream never ends, health needs workers, and the others would take away the token or the patient.
LEFT_OUT = "/events$|/health|/sessions/current$|/discharge$"


def test_no_request_breaks_the_server_or_the_description(cloud, tmp_path):
    patient = furnish(cloud)
    (tmp_path / "schemathesis.toml").write_text(
        "[parameters]\n"
        + "".join(f'"path.{name}" = "{value}"\n' for name, value in patient.parameters.items())
    )
    authorization = cloud.client("admin").headers["Authorization"]
    with serving(cloud.app) as origin:
        run = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{origin}{PREFIX}/openapi.json"),
                *("--header", f"Authorization: {authorization}", "--checks", CHECKS),
                *("--exclude-path-regex", LEFT_OUT, "--phases=examples,fuzzing", "--max-examples=8"),
                # It has no way to make a ZIP file.
                *("--exclude-name", f"POST {PREFIX}/models/{{model}}/versions"),
                *("--generation-deterministic", "--no-color", "--suppress-health-check=all"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr
    assert "generated" in run.stdout
