"""Each deployment against its platform's own schema, and closed to the world."""

import json
from importlib.metadata import distribution

import cfnlint.api
import jsonschema
import kubernetes_validate
import pytest
import yaml

from tests.deploy.platforms import DEPLOY, aws, compose, kubernetes, pods

COMPOSE_SCHEMA = "check_jsonschema/builtin_schemas/vendor/compose-spec.json"
DASK_JOB_CRD = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskjob.yaml"


def shipped(package, path):
    return distribution(package).locate_file(path).read_text()


def closed(schema):
    """The schema, refusing the unknown fields that Kubernetes would drop."""
    if "properties" in schema:
        fields = {name: closed(field) for name, field in schema["properties"].items()}
        return schema | {"properties": fields, "additionalProperties": False}
    return schema | {"items": closed(schema["items"])} if "items" in schema else schema


def test_the_compose_file_fits_the_compose_specification():
    schema, content = json.loads(shipped("check-jsonschema", COMPOSE_SCHEMA)), compose()
    jsonschema.validate(content, schema)
    content["services"]["worker"]["restrat"] = "always"
    with pytest.raises(jsonschema.ValidationError, match="restrat"):
        jsonschema.validate(content, schema)


def test_the_dask_job_fits_the_operators_definition():
    definition = yaml.load(shipped("dask-kubernetes", DASK_JOB_CRD), yaml.CSafeLoader)["spec"]
    (version,), job = definition["versions"], kubernetes()["DaskJob"]
    assert job["apiVersion"] == f"{definition['group']}/{version['name']}"
    validator = jsonschema.Draft4Validator(closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    validator.validate(job["spec"])
    job["spec"]["cluster"]["spec"]["worker"]["spec"]["containers"][0]["imgae"] = ""
    with pytest.raises(jsonschema.ValidationError, match="imgae"):
        validator.validate(job["spec"])


@pytest.mark.parametrize("kind", ["ServiceAccount", "NetworkPolicy"])
def test_the_jobs_companions_fit_the_kubernetes_api(kind):
    resource, version = kubernetes()[kind], kubernetes_validate.latest_version()
    kubernetes_validate.validate(resource, version, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(resource | {"sepc": {}}, version, strict=True)


def test_the_aws_stack_passes_cfn_lint():
    template = (DEPLOY / "aws/stack.yaml").read_text()
    assert cfnlint.api.lint(template) == []
    assert cfnlint.api.lint(template.replace("DesiredCount", "DesiredCuont"))


def test_the_aws_stack_fits_a_new_accounts_quota_and_may_use_a_key():
    resources, workers = aws(), aws("Parameters")["Workers"]["Default"]
    assert workers * int(resources["WorkerTask"]["Properties"]["Cpu"]) / 1024 <= 6
    policy = resources["KeyPolicy"]["Properties"]
    (rights,) = policy["PolicyDocument"]["Statement"]
    assert (policy["RoleName"], rights["Resource"]) == ("TaskRole", "Key")
    assert set(rights["Action"]) == {"kms:Decrypt", "kms:GenerateDataKey"}


def test_compose_publishes_only_the_store_and_only_on_loopback():
    content = compose()
    ports = {name: service["ports"] for name, service in content["services"].items() if "ports" in service}
    assert ports == {"store": ["127.0.0.1:8333:8333"]}
    for role in ("scheduler", "worker"):
        assert all(content["networks"][name]["internal"] for name in content["services"][role]["networks"])


def test_kubernetes_keeps_the_scheduler_inside_and_runs_nothing_as_root():
    job, policy = kubernetes()["DaskJob"], kubernetes()["NetworkPolicy"]["spec"]
    service = job["spec"]["cluster"]["spec"]["scheduler"]["service"]
    members = {"dask.org/cluster-name": job["metadata"]["name"]}
    assert service["type"] == "ClusterIP"
    assert members.items() <= service["selector"].items()
    assert policy["podSelector"]["matchLabels"] == members
    assert all(rule["from"] for rule in policy["ingress"])
    assert all(pod["securityContext"]["runAsNonRoot"] for pod in pods().values())


def test_aws_has_no_way_in_and_gives_storage_by_role():
    resources = aws()

    def properties(kind):
        return [item["Properties"] for item in resources.values() if item["Type"] == f"AWS::{kind}"]

    assert properties("EC2::InternetGateway") == []
    assert [rule.get("SourceSecurityGroupId") for rule in properties("EC2::SecurityGroupIngress")] == [
        "Members"
    ]
    assert not any("SecurityGroupIngress" in group for group in properties("EC2::SecurityGroup"))
    networks = [
        service["NetworkConfiguration"]["AwsvpcConfiguration"] for service in properties("ECS::Service")
    ]
    assert {network["AssignPublicIp"] for network in networks} == {"DISABLED"}
    assert {resources[task]["Properties"]["TaskRoleArn"] for task in ("WorkerTask", "DriverTask")} == {
        "TaskRole.Arn"
    }
