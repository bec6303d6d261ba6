import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.clients import ApiClient, create_http_client
from tests.support.cluster import copy_migrated_cluster
from tests.support.instance import REPO_ROOT, Instance
from tests.support.scripted_model import Call


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    build_command = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target=wheel",
        f"--directory={directory}",
    ]
    subprocess.run(build_command, cwd=REPO_ROOT, check=True)
    [path] = directory.iterdir()
    with zipfile.ZipFile(path) as archive:
        yield archive


def test_the_wheel_contains_every_package_template_and_static_file(wheel):
    packages = [init_path.parent for init_path in REPO_ROOT.glob("*/__init__.py")]
    modules = {
        str(path.relative_to(REPO_ROOT))
        for package in packages
        if package.name != "tests"
        for pattern in ("*.py", "*.yaml", "*.typ")
        for path in package.rglob(pattern)
    }
    assets = {
        f"onnie/{path.relative_to(REPO_ROOT)}"
        for directory in ("templates", "static")
        for path in (REPO_ROOT / directory).rglob("*.*")
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == modules | assets


def link_bytecode(environment_directory):
    """Reuse this environment's bytecode. Python recompiles a file whose source differs."""
    for cache_directory in Path(sys.prefix).glob("lib/*/site-packages/**/__pycache__"):
        link = environment_directory / cache_directory.relative_to(sys.prefix)
        if link.parent.exists():
            shutil.copytree(cache_directory, link, copy_function=os.symlink)


def test_the_installed_wheel_completes_a_turn_outside_the_checkout(wheel, tmp_path, model):
    python_path, uv_command = tmp_path / "venv/bin/python", [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv_command, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    constraints = ["--constraint", REPO_ROOT / "requirements.txt"]
    subprocess.run(
        [*uv_command, "pip", "install", "--python", python_path, *constraints, wheel.filename],
        check=True,
    )
    link_bytecode(tmp_path / "venv")
    env = {"OPENAI_BASE_URL": model.url, "ONNIE_MODEL": "scripted", "PYTHONPATH": ""}
    site = Instance(copy_migrated_cluster(tmp_path / "data"), env)
    site.base_command, site.cwd = [python_path.with_name("onnie")], tmp_path

    with site:
        client, chat = create_http_client(site), ApiClient.create_via_cli(site).create_chat()
        static_paths = re.findall(
            r'"(/static/[^"]+)"', client.get("/login/").raise_for_status().text
        )
        assert [client.get(path).status_code for path in static_paths] == [200] * 3
        model.queue_steps(Call("run_code", {"code": "6 * 7"}))
        assert chat.run_turn("Hi")["status"] == "completed"
        assert chat.get_transcript()[-2:] == [("tool", "42"), ("assistant", "OK")]


@pytest.mark.parametrize("name", ["requirements.txt", "requirements-dev.txt"])
def test_a_lock_file_pins_every_dependency_and_specifies_no_index(name):
    lines = (REPO_ROOT / name).read_text().splitlines()
    assert all(re.fullmatch(r"[\w-]+==[\w.]+( ; [^/]+)?", line) for line in lines)

    project = tomllib.loads((REPO_ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + (
        project["optional-dependencies"]["dev"] if "dev" in name else []
    )
    pinned_versions = dict(line.partition(" ;")[0].split("==") for line in lines)
    for requirement in map(Requirement, requirements):
        assert requirement.name in pinned_versions, "Run make lock."
        assert pinned_versions[requirement.name] in requirement.specifier, "Run make lock."
