"""The deployment files, checked by the schemas and programs that will read them."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import dask
import jsonschema
import pytest
import yaml
from dask.utils import parse_timedelta
from distributed.cli import dask_scheduler, dask_worker

from llc_dask.cli import run

DEPLOY = Path(__file__).parents[2] / "deploy"
CRD = "operator/deployment/helm/dask-kubernetes-operator/crds/daskjob.yaml"
PROGRAMS = {
    ("dask", "scheduler"): dask_scheduler.main,
    ("dask", "worker"): dask_worker.main,
    ("llc-dask", "run"): run,
}


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def check_command(words):
    # Dask's commands take unknown options as arguments for preloaded scripts.
    context = PROGRAMS[tuple(words[:2])].make_context(words[1], words[2:])
    assert not context.params.get("preload_argv")


def strict(schema):
    """Kubernetes drops a misspelt field in silence; here it is an error."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: strict(value) for key, value in schema.items()}
    return schema | {"additionalProperties": False} if schema.get("properties") else schema


def test_the_dask_job_fits_the_operators_definition():
    package = need(importlib.util.find_spec("dask_kubernetes"), "dask-kubernetes")
    crd = yaml.load((Path(package.origin).parent / CRD).read_text(), yaml.CSafeLoader)["spec"]
    job = yaml.safe_load((DEPLOY / "daskjob.yaml").read_text())
    (version,) = crd["versions"]
    assert job["apiVersion"] == f"{crd['group']}/{version['name']}"
    assert job["kind"] == crd["names"]["kind"]
    schema = strict(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    validator = jsonschema.Draft4Validator(schema)
    validator.validate(job["spec"])

    cluster = job["spec"]["cluster"]["spec"]
    for pod in (job["spec"]["job"], cluster["scheduler"], cluster["worker"]):
        check_command(pod["spec"]["containers"][0]["args"])

    cluster["worker"]["spec"]["containers"][0]["imgae"] = "misspelt"
    assert not validator.is_valid(job["spec"])


def test_a_failed_dask_job_ends_and_its_pods_write_only_to_tmp():
    spec = yaml.safe_load((DEPLOY / "daskjob.yaml").read_text())["spec"]
    assert spec["job"]["spec"]["restartPolicy"] == "Never"
    cluster = spec["cluster"]["spec"]
    for pod in (spec["job"], cluster["scheduler"], cluster["worker"]):
        (container,), (volume,) = pod["spec"]["containers"], pod["spec"]["volumes"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["volumeMounts"] == [{"name": volume["name"], "mountPath": "/tmp"}]


@pytest.mark.skipif(os.name == "nt", reason="the image runs Linux")
def test_the_images_variables_serve_a_user_without_an_account(tmp_path):
    (line,) = re.findall(r"(?m)^ENV (.*)", (DEPLOY / "Dockerfile").read_text())
    variables = dict(pair.replace("/tmp", str(tmp_path)).split("=", 1) for pair in line.split())
    script = """
import getpass, pwd
pwd.getpwuid = {}.__getitem__
import dask
from llc_dask.datasets.named import download_folder
getpass.getuser()
print(download_folder(), dask.config.get("temporary-directory"), sep="\\n")
"""
    folders = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert [Path(line).is_relative_to(tmp_path) for line in folders.splitlines()] == [True, True]


def test_the_compose_file_is_valid_and_publishes_only_on_loopback():
    compose = need(shutil.which("docker-compose"), "docker-compose")
    config = subprocess.check_output(
        [compose, "--profile", "client", "config", "--format", "json"],
        cwd=DEPLOY,
        env=os.environ | {"AWS_ACCESS_KEY_ID": "name", "AWS_SECRET_ACCESS_KEY": "password"},
    )
    services = json.loads(config)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}
    for name in ("scheduler", "worker"):
        check_command(services[name]["command"])


def test_the_dask_job_waits_for_a_slow_scheduler():
    (job,) = yaml.safe_load((DEPLOY / "daskjob.yaml").read_text())["spec"]["job"]["spec"][
        "containers"
    ]
    config = dask.config.collect_env({one["name"]: one["value"] for one in job["env"]})
    assert parse_timedelta(config["distributed"]["comm"]["timeouts"]["connect"]) >= 600
