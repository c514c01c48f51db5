"""docker-compose.yml and the Dockerfile. Only the last test needs a Docker engine."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pymongo
import pytest

from stook.commands.service import SERVICES
from stook_sandbox import demo
from tests.bus.tap import posts_in, search
from tests.operations.tools import assert_nothing_lost, cannot_run, publish, stored
from tests.services import NoService, conda_prefix, docker_engine, free_port
from tests.support import ROOT, clean_environment, eventually

BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def compose():
    if shutil.which("docker") and not run("docker", "compose", "version").returncode:
        return "docker compose"
    try:
        return str(conda_prefix("compose", ["docker-compose"]) / "bin/docker-compose")
    except NoService as error:
        cannot_run(f"needs docker-compose: {error}")


@pytest.fixture
def checkout(tmp_path):
    """A copy of the files that `make up` reads, apart from any .env of the developer's."""
    folder = tmp_path / "checkout"
    (folder / "services").mkdir(parents=True)
    for name in ("Makefile", "docker-compose.yml", ".env.example", "services/demo.env"):
        shutil.copy(ROOT / name, folder / name)
    return folder


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def configuration(compose, checkout, *variables):
    """What `make up` would start."""
    env = clean_environment(checkout / "home")
    made = run("make", "-s", "up", "COMPOSE=echo", *variables, cwd=checkout, env=env, check=True)
    options = made.stdout.partition("up --build")[0].split()
    result = run(*compose.split(), *options, "config", "--format=json", cwd=checkout, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_there_are_no_default_passwords(compose, checkout):
    shutil.copy(checkout / ".env.example", checkout / ".env")
    refusal = run(*compose.split(), "config", cwd=checkout)
    assert refusal.returncode and "set it in .env" in refusal.stderr

    (checkout / ".env").write_text("TWITTER_BEARER_TOKEN=mine")
    first, second = configuration(compose, checkout), configuration(compose, checkout)
    assert first == second
    assert len(first["rabbitmq"]["environment"]["RABBITMQ_DEFAULT_PASS"]) == 48
    assert first["harvester"]["environment"]["TWITTER_BEARER_TOKEN"] == "mine"
    assert stat.S_IMODE((checkout / ".env").stat().st_mode) == 0o600


def test_every_service_is_watched_kept_and_private(compose, checkout):
    services = configuration(compose, checkout, "DEMO=1")
    assert set(services) == {"rabbitmq", "mongodb", "sandbox", *SERVICES}
    assert "sandbox" not in configuration(compose, checkout)
    for name, service in services.items():
        assert service["healthcheck"]["test"] and service["volumes"], name
        assert service["restart"] == "unless-stopped"
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        if name == "web":
            assert len(service["environment"]["STOOK_WEB_PASSWORD"]) == 48
        elif "build" in service:  # either of these would break --scale
            assert not {"ports", "container_name"} & service.keys()
        else:
            assert service["user"] not in ("root", "0")


def test_the_dockerfile_passes_hadolint_and_its_context_holds_the_packages():
    dockerfile = ROOT / "services/Dockerfile"
    result = run(BIN / "hadolint", dockerfile)
    assert (result.returncode, result.stdout) == (0, "")
    assert re.findall(r"^USER (\d+)", dockerfile.read_text(), re.M) == ["10001"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {f"!{path}" for path in packages} < set((ROOT / ".dockerignore").read_text().split())


def test_each_service_runs_from_its_own_command_and_environment(
    compose, checkout, rabbitmq, mongodb, stook
):
    services = configuration(compose, checkout, "DEMO=1")
    broker, store = services.pop("rabbitmq")["environment"], services.pop("mongodb")["environment"]
    # The test broker has a user of this name already, so here it gets a suffix.
    user = broker["RABBITMQ_DEFAULT_USER"]
    rabbitmq.api("PUT", f"users/{user}2", password=broker["RABBITMQ_DEFAULT_PASS"], tags="")
    with pymongo.MongoClient("127.0.0.1", mongodb.port) as client:
        name, password = store["MONGO_INITDB_ROOT_USERNAME"], store["MONGO_INITDB_ROOT_PASSWORD"]
        client.admin.command("createUser", name, pwd=password, roles=["root"])

    with rabbitmq.fresh() as url:
        host = urlsplit(url).path
        rabbitmq.api("PUT", f"permissions{host}/{user}2", configure=".*", write=".*", read=".*")
        places = {
            f"amqp://{user}:": f"amqp://{user}2:",
            "@rabbitmq:5672/": f"@127.0.0.1:{rabbitmq.port}{host}",
            "@mongodb:27017": f"@127.0.0.1:{mongodb.port}",
            "https://sandbox": "https://127.0.0.1",
            "'sandbox'": "'127.0.0.1'",
            "--host=sandbox": "--host=127.0.0.1",
            "0.0.0.0": "127.0.0.1",
            "8443": str(free_port()),
            "8470": str(free_port()),
            "/data": str(stook.home),
        }
        started = {name: start_locally(stook, each, places) for name, each in services.items()}
        for process, _, is_healthy in started.values():
            eventually(lambda p=process, ok=is_healthy: p.poll() is not None or ok(), 90)
            assert process.poll() is None, process.log.read_text()

        stook.env |= started["threads"][1]
        assert posts_in(json.loads(publish(stook, search("a", demo.QUERY), "--wait").stdout)) > 0
        assert_nothing_lost(stook, [])
        assert stored(stook) and not list(stook.home.glob("*.sqlite3"))
        stook.close()
    assert [process.returncode for process, _, _ in started.values()] == [0] * len(started)
    assert not started["threads"][2]()


def start_locally(stook, service, places):
    """Start a compose service as a process, with its addresses and folders moved here."""
    places = places | {"9100": str(free_port())}
    pattern = "|".join(rf"\b{old}\b" if old.isdigit() else re.escape(old) for old in places)

    def moved(text):
        return re.sub(pattern, lambda match: places[match[0]], text)

    variables = {name: moved(value) for name, value in service.get("environment", {}).items()}
    program, *arguments = map(moved, service["command"])
    kind, checker, *check = map(moved, service["healthcheck"]["test"])
    assert (program, kind) == ("stook", "CMD")
    process = stook.start(*arguments, **variables)
    return process, variables, lambda: not run(BIN / checker, *check, env=variables).returncode


@pytest.mark.timeout(1200)
def test_the_stack_harvests_in_containers(compose, checkout):
    if not (engine := docker_engine()):
        pytest.skip("no Docker engine runs here")
    project = f"stook-smoke-{os.getpid()}"
    run("make", "passwords", cwd=checkout, check=True)
    (unpublished := checkout / "unpublished.yml").write_text(
        "services: {rabbitmq: {ports: !reset []}, mongodb: {ports: !reset []},"
        " web: {ports: !reset []}}"
    )
    stack = [*compose.split(), "-p", project, "--profile=demo"]
    stack += ["-f", ROOT / "docker-compose.yml", "-f", unpublished]
    stack += ["--env-file", checkout / ".env", "--env-file", checkout / "services/demo.env"]
    try:
        result = run(*stack, "up", "--build", "--detach", "--wait", "--scale", "threads=2")
        assert result.returncode == 0, result.stderr
        found = engine.containers.list(filters={"label": f"com.docker.compose.project={project}"})
        assert [each.health for each in found] == ["healthy"] * (len(SERVICES) + 4)
        worker = next(c for c in found if c.labels["com.docker.compose.service"] == "threads")
        assert worker.exec_run("id -u").output.strip() != b"0"
        script = 'printf %s "$0" | stook publish - --wait'
        harvest = worker.exec_run(["sh", "-c", script, json.dumps(search("a", demo.QUERY))])
        assert harvest.exit_code == 0, harvest.output
        conversations = "stook threads --collection default --stored"
        eventually(lambda: b"depths" in worker.exec_run(conversations).output, 60)
    finally:
        run(*stack, "down", "--volumes", "--rmi=local")
