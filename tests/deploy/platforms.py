"""The files of deploy/, parsed, and the command that each gives to each role."""

from pathlib import Path

import yaml

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


class _Template(yaml.SafeLoader):
    """Reads CloudFormation's `!Ref Name` and its like as their bare text."""


_Template.add_multi_constructor("!", lambda loader, _, node: node.value)


def compose():
    return yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())


def kubernetes():
    return {item["kind"]: item for item in yaml.safe_load_all((DEPLOY / "kubernetes/job.yaml").read_text())}


def aws(section="Resources"):
    return yaml.load((DEPLOY / "aws/stack.yaml").read_text(), _Template)[section]


def pods():
    job = kubernetes()["DaskJob"]["spec"]
    cluster = job["cluster"]["spec"]
    return {"driver": job["job"]["spec"]} | {role: cluster[role]["spec"] for role in ("scheduler", "worker")}


def commands(platform):
    roles = ("scheduler", "worker", "driver")
    if platform == "compose":
        services = compose()["services"]
        return {role: services[role].get("entrypoint", []) + services[role]["command"] for role in roles}
    if platform == "kubernetes":
        return {role: pod["containers"][0]["args"] for role, pod in pods().items()}
    tasks = {role: aws()[f"{role.title()}Task"]["Properties"] for role in roles}
    return {role: task["ContainerDefinitions"][0]["Command"] for role, task in tasks.items()}
