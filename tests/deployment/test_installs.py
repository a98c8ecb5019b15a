"""The image's commands, a wheel and a git URL, each in a clean environment outside the checkout.

No image is built: the Dockerfile's steps are replayed in a folder, with uv standing in for pip.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
import yaml
from tests.conftest import ROOT
from tests.support.flows import lookup, probe
from tests.support.prometheus import RULES, running_prometheus
from tests.support.server import environment, running_server

STEPS = re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.M)


def steps(kind):
    return [text for name, text in STEPS if name == kind]


def uv(*arguments, cwd):
    command = [sys.executable, "-m", "uv", *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def install(folder, *arguments):
    uv("venv", "--python", sys.executable, "--allow-existing", folder / "venv", cwd=folder)
    return uv("pip", "install", "--python", folder / "venv", *arguments, cwd=folder)


def install_as_the_image_does(folder, extras, *options):
    (command,) = [text for text in steps("RUN") if "pip install" in text]
    arguments = shlex.split(command.replace("${EXTRAS}", extras))[2:]
    arguments.remove("--no-cache-dir")
    return install(folder, *arguments, *options)


@pytest.fixture(scope="module")
def image(tmp_path_factory, compose):
    folder = tmp_path_factory.mktemp("image")
    admitted = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    (folder / "venv/bin").mkdir(parents=True)
    for text in steps("COPY"):
        *sources, target = text.split()
        for source in [] if text.startswith("--from") else sources:
            assert source in admitted
            copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
            copy(ROOT / source, folder / target.lstrip("/"))
    build = compose("flowsieve-cpu")["services"]["flowsieve-cpu"]["build"]
    install_as_the_image_does(folder, build["args"]["EXTRAS"])
    (compiling,) = [text for text in steps("RUN") if "flowsieve.compiled" in text]
    moved = compiling.replace("/venv", f"{folder}/venv")
    subprocess.run(moved, shell=True, env={"PATH": os.defpath}, check=True)
    return folder


def container(image, config):
    """The command and variables of the CPU service, with the image's paths moved to its folder."""
    service = config["services"]["flowsieve-cpu"]
    (variables,) = steps("ENV")
    env = dict(pair.split("=") for pair in variables.split())
    env |= {name: value for name, value in service["environment"].items() if value is not None}
    env["PATH"] = f"{image}{env['PATH']}".replace("$PATH", os.defpath)
    for name in ("FLOWSIEVE_STATE_DIR", "NUMBA_CACHE_DIR"):
        env[name] = f"{image}{env[name]}"
    return service["entrypoint"], service["command"], env


def assert_classifies(server):
    results = server.client.post("/classify", json=[lookup(), probe()]).json()["results"]
    assert [result["verdict"] for result in results] == ["benign", "attack"]
    for page in ("/", "/docs"):
        assert server.client.get(page).status_code == 200


@contextmanager
def prometheus_as_deployed(server, config, folder):
    """Our configuration, with this machine's addresses and paths and no look-up of Kafka's."""
    deployed = yaml.safe_load((RULES.parent / "prometheus.yml").read_text())
    job, (token,) = deployed["scrape_configs"][0], config["services"]["prometheus"]["configs"]
    assert job["authorization"]["credentials_file"] == token["target"]
    assert job["static_configs"] == [{"targets": ["flowsieve:8000"]}]
    (folder / "token").write_text(config["configs"][token["source"]]["content"])
    job["authorization"]["credentials_file"] = str(folder / "token")
    job["static_configs"] = [{"targets": [urlsplit(server.url).netloc]}]
    local = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(RULES.parent / name) for name in deployed["rule_files"]],
        "scrape_configs": [job],
    }
    with running_prometheus(None, config=local) as prometheus:
        yield prometheus


@pytest.mark.parametrize(
    "variables", [{}, {"FLOWSIEVE_PUBLISH": "0.0.0.0", "FLOWSIEVE_TOKEN": "s3cret"}], ids=str
)
def test_the_container_serves_and_prometheus_scrapes_it(image, compose, variables, tmp_path):
    config = compose("flowsieve-cpu", **variables)
    entrypoint, (command,), env = container(image, config)
    # The shell takes the program's name that follows as its own, and runs the one on its PATH.
    with (
        running_server(prefix=entrypoint[:-1], command=command, env=env) as server,
        prometheus_as_deployed(server, config, tmp_path) as prometheus,
    ):
        assert_classifies(server)
        for headers, status in (
            ({"Host": "flowsieve:8000"}, 200),
            ({"Host": "localhost:8000"}, 200),
            ({"Host": "rebound.example:8000"}, 403),
            ({"Origin": "https://foreign.example"}, 403),
        ):
            reply = server.client.get("/models", headers=headers | {"Authorization": "Bearer none"})
            assert reply.status_code == (401 if variables else status)
        (check,) = steps("HEALTHCHECK")
        env["FLOWSIEVE_PORT"] = str(urlsplit(server.url).port)
        subprocess.run(check.partition("CMD ")[2], shell=True, env=env, check=True)
        prometheus.wait_for('flowsieve_flows_total{model="cic",verdict="attack"} == 1')


@pytest.mark.parametrize(
    "variables",
    [{"FLOWSIEVE_PUBLISH": "0.0.0.0"}, {"FLOWSIEVE_PUBLISH": "192.0.2.1", "FLOWSIEVE_TOKEN": ""}],
    ids=str,
)
def test_published_wider_it_does_not_start_without_a_token(image, compose, variables):
    entrypoint, command, env = container(image, compose("flowsieve-cpu", **variables))
    alone = [*json.loads(*steps("ENTRYPOINT")), *json.loads(*steps("CMD"))]
    for arguments in ([*entrypoint, *command], alone):
        result = subprocess.run(arguments, env=env, capture_output=True, text=True, timeout=60)
        assert result.returncode == 1
        assert "needs a token" in result.stderr


def test_a_container_loads_every_loop_from_the_images_cache(image, compose, tmp_path):
    _, _, env = container(image, compose("flowsieve-cpu"))
    env |= {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    subprocess.run([*json.loads(*steps("ENTRYPOINT")), "--version"], env=env, check=True)
    said = subprocess.check_output(["python", "-m", "flowsieve.compiled"], env=env, text=True)
    assert "data loaded" in said
    assert "saved" not in said
    assert env["NUMBA_CPU_NAME"] == "generic"


def test_arm_gets_cuda_too(image):
    arm = ("--dry-run", "--reinstall", "--python-platform", "aarch64-manylinux_2_36")
    planned = install_as_the_image_does(image, "cuda", *arm)
    assert "+ onnxruntime-gpu" in planned
    assert "+ nvidia-cublas" in planned


def test_the_image_is_not_root_and_has_cuda_but_no_training_library(image):
    assert [user.split(":")[0] in ("0", "root") for user in steps("USER")] == [False]
    (default,) = steps("ARG")
    planned = install_as_the_image_does(image, default.partition("=")[2], "--dry-run")
    assert "nvidia-cublas" in planned
    installed = uv("pip", "freeze", "--python", image / "venv", cwd=image)
    assert "onnxruntime-gpu" in installed
    assert not re.search("tensorflow|scikit-learn|pandas|onnxruntime==", installed + planned)


def test_a_missing_extra_gives_the_install_command(image, tmp_path):
    command = [image / "venv/bin/flowsieve", "train", "default", "--data=x", "--out=y"]
    result = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True)
    assert result.returncode == 1
    assert 'pip install ".[train]"' in result.stderr
    assert "Traceback" not in result.stderr


def built_wheel(folder):
    """By way of the source distribution, which must therefore be whole too."""
    uv("build", "--out-dir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"flowsieve @ git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_install_serves_outside_the_checkout(source, tmp_path):
    install(tmp_path, "--constraint", ROOT / "constraints.txt", source(tmp_path))
    elsewhere = ("sh", "-c", f'cd {shlex.quote(str(tmp_path))} && exec venv/bin/flowsieve "$@"')
    with running_server(prefix=elsewhere) as server:
        assert_classifies(server)
        loaded = server.client.get("/models").json()["models"]
        assert {model["name"] for model in loaded} == {"cic", "portable"}
