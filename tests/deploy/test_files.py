"""The files under deploy/, and docker-compose.yml, against their schemas and against the code."""

import json
import re
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from prometheus_client import REGISTRY

from heartward.commands.cloud import cloud as cloud_commands
from heartward_cloud.settings import ENV_PREFIX, Settings
from heartward_cloud.telemetry.site import SiteMetrics

ROOT = Path(__file__).parents[2]
KUBERNETES = ROOT / "deploy/kubernetes"
PROCESSES = {command.callback.__name__ for command in cloud_commands.registered_commands} - {"migrate"}


def read(path):
    return yaml.safe_load((ROOT / path).read_text())


def merged(base, patch, key=None):
    """What kustomize makes of these patches: the one container is merged, and other lists are joined."""
    if key == "containers":
        return [merged(*base, *patch)]
    if isinstance(patch, dict):
        return base | {
            name: merged(base[name], each, name) if name in base else each for name, each in patch.items()
        }
    return patch + base if isinstance(patch, list) else patch


def manifests():
    kustomization = read(KUBERNETES / "kustomization.yaml")
    for name in kustomization["resources"]:
        for document in yaml.safe_load_all((KUBERNETES / name).read_text()):
            for patch in kustomization["patches"]:
                if re.fullmatch(patch["target"]["kind"], document["kind"]):
                    document["spec"] = merged(document["spec"], read(KUBERNETES / patch["path"])["spec"])
            yield document


def workloads():
    return {
        each["metadata"]["name"].removeprefix("heartward-"): each
        for each in manifests()
        if each["kind"] in ("Deployment", "StatefulSet")
    }


@pytest.mark.parametrize("version", ["1.30", "1.34"])
def test_manifests_follow_the_schema(version):
    for manifest in manifests():
        assert kubernetes_validate.validate(manifest, version, strict=True) == version

    misspelt = workloads()["monitor"]
    misspelt["spec"]["template"]["spec"]["containers"][0]["livenesProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, version, strict=True)


def test_kubernetes_runs_every_process_and_each_ordinal_has_its_share():
    found = workloads()
    assert (found.keys(), found["monitor"]["kind"]) == (PROCESSES, "StatefulSet")
    for name, workload in found.items():
        (container,) = workload["spec"]["template"]["spec"]["containers"]
        variables = {each["name"]: each.get("value") for each in container.get("env", ())}
        assert container["args"][:3] == ["heartward", "cloud", name]
        assert {"image", "livenessProbe", "readinessProbe"} <= container.keys()
        if name in ("ingest", "monitor", "archive", "diagnosis"):
            replicas = str(workload["spec"]["replicas"])
            assert variables == {"HEARTWARD_WORKER_INDEX": None, "HEARTWARD_WORKER_COUNT": replicas}


def test_the_settings_for_kubernetes_are_accepted():
    (generator,) = read(KUBERNETES / "kustomization.yaml")["configMapGenerator"]
    pairs = (literal.removeprefix(ENV_PREFIX).split("=") for literal in generator["literals"])

    settings = Settings(database_url="", redis_url="", **{name.lower(): value for name, value in pairs})

    assert (settings.metrics_port, settings.api_port) == (9100, 8443)


def test_compose_runs_and_scrapes_every_process_and_publishes_only_tls():
    services = read("docker-compose.yml")["services"]
    (job,) = read("deploy/prometheus/prometheus.yml")["scrape_configs"]

    assert all(services[name]["command"].startswith(f"heartward cloud {name}") for name in PROCESSES)
    assert set(job["static_configs"][0]["targets"]) == {f"{name}:9100" for name in PROCESSES}
    assert {name for name, each in services.items() if "ports" in each} == {"api", "broker", "grafana"}
    assert services["api"]["environment"]["HEARTWARD_API_TLS_HOSTS"]
    assert services["grafana"]["ports"][0].startswith("127.0.0.1:")


def test_rules_and_panels_use_real_metrics_and_the_docs_list_them_all(cloud):
    families = [*REGISTRY.collect(), *SiteMetrics(cloud.services).collect()]
    endings = {"counter": ["_total"], "histogram": ["_bucket", "_count", "_sum"]}
    ours = [each for each in families if each.name.startswith("heartward_")]
    names = {each.name + ending for each in ours for ending in endings.get(each.type, [""])}
    (group,) = read("deploy/prometheus/rules.yml")["groups"]
    panels = json.loads((ROOT / "deploy/grafana/dashboards/heartward.json").read_text())["panels"]
    queries = [each["expr"] for each in [*group["rules"], *(t for panel in panels for t in panel["targets"])]]
    page = (ROOT / "docs/operations.md").read_text()

    assert set(re.findall(r"heartward_\w+", " ".join(queries))) - names == set()
    assert [each.name for each in ours if f"`{each.name.removeprefix('heartward_')}" not in page] == []
    assert [
        rule["alert"] for rule in group["rules"] if rule["alert"].removeprefix("Heartward") not in page
    ] == []
