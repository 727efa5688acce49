"""The deployment files cannot be run in tests, so these hold them to each other and the product."""

import json
import re
import subprocess

import pytest
import yaml

from router.connectors.configuration import ConfigFile
from tests.support.needs import ROOT, program

DEPLOY = ROOT / "deploy"


def settings_in(path):
    file = ConfigFile(DEPLOY / path, {"POD_NAME": "router-0", "ROUTER_TOKEN": "a-token"})
    file.refuse()
    return file.settings


def is_mounted(path, mounts):
    return any(path.is_relative_to(mount) for mount in mounts)


def test_compose_mounts_what_its_configuration_names():
    services = yaml.safe_load((DEPLOY / "docker/compose.yaml").read_text())["services"]
    settings = settings_in("docker/config/router.yaml")
    mounts = [v.removesuffix(":ro").rpartition(":")[2] for v in services["router"]["volumes"]]
    assert all(
        is_mounted(p, mounts) for p in (settings.model, settings.state, settings.output.spool)
    )
    listeners = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"//{settings.kafka.bootstrap_servers}" in listeners
    assert (
        f'"router:{settings.metrics.port}"' in (DEPLOY / "prometheus/prometheus.yaml").read_text()
    )
    sources = [v.split(":")[0] for service in services.values() for v in service["volumes"]]
    assert all((DEPLOY / "docker" / s).exists() for s in sources if s.startswith("."))


@pytest.mark.parametrize("folder", ["docker/config", "kubernetes"])
def test_the_routers_can_reach_the_control_process_and_route_as_it_expects(folder):
    routers, control = (settings_in(f"{folder}/{it}.yaml") for it in ("router", "control-process"))
    assert routers.metrics.host == control.metrics.host == control.serve.host == "0.0.0.0"
    [host] = control.serve.allowed_hosts
    assert routers.model_url.url == f"http://{host}:{control.serve.port}/api/model"
    assert routers.model_url.token == control.serve.token
    assert (routers.output.topic, routers.rules) == (control.output.topic, control.rules)
    assert routers.output.routes == control.output.routes


def test_kubernetes_keeps_the_spool_on_a_claim_and_probes_the_metrics_port():
    spec = yaml.safe_load((DEPLOY / "kubernetes/statefulset.yaml").read_text())["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    settings = settings_in("kubernetes/router.yaml")
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    claimed = [mounts[claim["metadata"]["name"]] for claim in spec["volumeClaimTemplates"]]
    assert is_mounted(settings.output.spool, claimed) and is_mounted(settings.state, claimed)
    assert is_mounted(settings.model, claimed)
    assert container["ports"] == [{"name": "metrics", "containerPort": settings.metrics.port}]


@pytest.mark.slow
def test_prometheus_gives_the_pods_the_job_name_that_the_alerts_select(tmp_path):
    """The scrape job is the usual one for annotated pods, as in Prometheus's Helm chart."""
    statefulset = yaml.safe_load((DEPLOY / "kubernetes/statefulset.yaml").read_text())
    pod = statefulset["spec"]["template"]["metadata"]
    discovered = {
        re.sub(r"\W", "_", f"__meta_kubernetes_pod_{kind}_{name}"): value
        for kind in ("label", "annotation")
        for name, value in pod[f"{kind}s"].items()
    }
    wants_scraping = "__meta_kubernetes_pod_annotation_prometheus_io_scrape"
    job = {
        "job_name": "kubernetes-pods",
        "static_configs": [{"targets": ["127.0.0.1:9464"], "labels": discovered}],
        "relabel_configs": [
            {"action": "keep", "source_labels": [wants_scraping], "regex": "true"},
            {"action": "labelmap", "regex": "__meta_kubernetes_pod_label_(.+)"},
        ],
    }
    config = tmp_path / "prometheus.yaml"
    config.write_text(yaml.safe_dump({"scrape_configs": [job]}))

    # This command only works out the labels. It connects to no target.
    check = [program("promtool", "prometheus"), "check", "service-discovery", "--timeout=1s"]
    [target] = json.loads(subprocess.check_output([*check, config, job["job_name"]]))

    selected = re.findall(r'job="(.*?)"', (DEPLOY / "prometheus/alerts.yaml").read_text())
    assert set(selected) == {target["labels"]["job"]}
