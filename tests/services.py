"""Real RabbitMQ and MongoDB on private loopback ports, for tests and benchmarks.

They run in containers where a Docker engine runs, else from conda-forge's packages.

    with RabbitMQ() as broker, broker.fresh() as amqp_url: ...
    with MongoDB() as server, server.fresh() as mongo_url: ...
"""

import functools
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import requests

from stook_archive.files import locked

CACHE = Path(__file__).resolve().parent.parent / ".services"
PACKAGES = ("rabbitmq-server>=4,<5", "mongodb>=8,<9")
LOOPBACK = "127.0.0.1"
START_SECONDS = 120
# The pipe closes when its owner dies, however that happens, and takes the process group with it.
_TETHER = 'exec 3<&0; (read _ <&3; kill -KILL 0) & exec "$@" 3<&- </dev/null'


class NoService(Exception):
    """This machine has no way to run the service."""


@functools.cache
def docker_engine():
    """A client of the running Docker engine, or None."""
    if not (os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists()):
        return None
    import docker

    with suppress(docker.errors.DockerException, requests.RequestException):
        engine = docker.from_env()
        engine.ping()
        return engine
    return None


def conda_prefix(name="env", packages=PACKAGES):
    """The folder with conda-forge's builds, by default of both services. Installs them once."""
    prefix, receipt = CACHE / name, CACHE / ("installed" if name == "env" else f"{name}.installed")
    CACHE.mkdir(exist_ok=True)
    # Conda packages hold their own path, so a checkout that has moved installs again.
    wanted = " ".join([str(prefix), *packages])
    with locked(CACHE / "lock"):
        if receipt.exists() and receipt.read_text() == wanted:
            return prefix
        installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if not installer:
            raise NoService(
                "no Docker engine runs, and none of micromamba, mamba, conda is on PATH"
            )
        shutil.rmtree(prefix, ignore_errors=True)
        options = ["--yes", "--quiet", "--override-channels", "-c", "conda-forge", "-p", prefix]
        result = subprocess.run(
            [installer, "create", *options, *packages], capture_output=True, text=True
        )
        if result.returncode:
            raise NoService(f"{installer} could not install the services: {result.stderr[-500:]}")
        receipt.write_text(wanted)
    return prefix


def free_port():
    """A port below the ephemeral range, so that no client takes it during a restart."""
    while True:
        port = random.SystemRandom().randrange(10000, 32000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port


class _Process:
    def __init__(self, command, folder, env=None):
        self._command, self._folder, self._env = command, folder, env
        self._log = folder / f"{Path(command[0]).name}.log"
        self._process = None

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "tether", *map(str, self._command)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=self._env,
                start_new_session=True,
            )

    def stop(self):
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(30)
        self.remove()

    def remove(self):
        if self._process and not self._process.stdin.closed:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()

    def is_running(self):
        return self._process.poll() is None

    def log(self):
        return self._log.read_text(errors="replace")


class _Container:
    def __init__(self, image, ports, **options):
        images = docker_engine().images
        if not images.list(image):
            images.pull(image)
        published = {f"{port}/tcp": (LOOPBACK, port) for port in ports}
        self._container = docker_engine().containers.create(image, ports=published, **options)

    def start(self):
        self._container.start()

    def stop(self):
        self._container.stop(timeout=30)

    def remove(self):
        self._container.remove(force=True, v=True)

    def is_running(self):
        self._container.reload()
        return self._container.status == "running"

    def log(self):
        return self._container.logs().decode(errors="replace")


class _Service:
    """`stop`, `start` and `restart` keep the port and the data."""

    def __enter__(self):
        self.port = free_port()
        with ExitStack() as self._cleanup:
            self._folder = Path(
                self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stook-service-"))
            )
            self._server = self._in_container() if docker_engine() else self._from(conda_prefix())
            self._cleanup.callback(self._server.remove)
            self.start()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def start(self):
        self._server.start()
        deadline = time.monotonic() + START_SECONDS
        while not self._answers():
            if not self._server.is_running() or time.monotonic() > deadline:
                name = type(self).__name__
                raise RuntimeError(f"{name} did not start:\n{self._server.log()[-3000:]}")
            time.sleep(0.1)

    def stop(self):
        self._server.stop()

    def restart(self):
        self.stop()
        self.start()

    @contextmanager
    def stopped(self):
        """The service is down inside the block and up again after it, even if a test fails."""
        self.stop()
        try:
            yield
        finally:
            self.start()


class RabbitMQ(_Service):
    """`config` is further lines of rabbitmq.conf."""

    user = "stook"

    def __init__(self, config=""):
        self.password = secrets.token_hex(12)
        self._config = config
        self._http_port = free_port()

    @contextmanager
    def fresh(self):
        """The URL of a new, empty virtual host."""
        name = f"test-{secrets.token_hex(4)}"
        self.api("PUT", f"vhosts/{name}")
        self.api("PUT", f"permissions/{name}/{self.user}", configure=".*", write=".*", read=".*")
        try:
            yield f"amqp://{self.user}:{self.password}@{LOOPBACK}:{self.port}/{name}"
        finally:
            with suppress(requests.RequestException):
                self.api("DELETE", f"vhosts/{name}")

    def limit_acknowledgements(self, url, seconds):
        """Give the queues of one virtual host a short consumer timeout."""
        self.api(
            "PUT",
            f"policies{urlsplit(url).path}/consumer-timeout",
            pattern=".*",
            definition={"consumer-timeout": int(seconds * 1000)},
        )

    def api(self, method, path, **body):
        """Call the management API."""
        with requests.Session() as session:
            session.trust_env = False
            response = session.request(
                method,
                f"http://{LOOPBACK}:{self._http_port}/api/{path}",
                auth=(self.user, self.password),
                json=body if method in ("PUT", "POST") else None,
                timeout=30,
            )
        response.raise_for_status()
        return response.json() if response.content else None

    def _answers(self):
        with suppress(requests.RequestException):
            return self.api("GET", f"health/checks/port-listener/{self.port}")
        return False

    def _write_config(self, address):
        files = {
            "rabbitmq.conf": f"listeners.tcp.default = {address}:{self.port}\n"
            f"management.tcp.ip = {address}\n"
            f"management.tcp.port = {self._http_port}\n"
            f"default_user = {self.user}\n"
            f"default_pass = {self.password}\n"
            f"{self._config}\n",
            # Consumer timeouts are checked at each tick, by default once a minute.
            "advanced.config": "[{rabbit, [{channel_tick_interval, 500}]}].\n",
            "enabled_plugins": "[rabbitmq_management].\n",
        }
        for name, text in files.items():
            (self._folder / name).write_text(text)
            (self._folder / name).chmod(0o644)
        return list(files)

    def _in_container(self):
        names = self._write_config("0.0.0.0")
        volumes = [f"{self._folder / name}:/etc/rabbitmq/{name}:ro" for name in names]
        return _Container("rabbitmq:4", [self.port, self._http_port], volumes=volumes)

    def _from(self, prefix):
        self._write_config(LOOPBACK)
        folder = self._folder
        env = {
            "PATH": f"{prefix}/bin:{os.defpath}",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(free_port()),
            # Covers the short-lived node that RabbitMQ starts to make sure of epmd, too.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "stook@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "rabbitmq-env.conf"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
            # Idle schedulers would spin, on cores that the tests need.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        epmd = _Process([prefix / "bin/epmd"], folder, env)
        self._cleanup.callback(epmd.remove)
        epmd.start()
        return _Process([prefix / "lib/rabbitmq/sbin/rabbitmq-server"], folder, env)


class MongoDB(_Service):
    @contextmanager
    def fresh(self):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(4)}"
        try:
            yield f"mongodb://{LOOPBACK}:{self.port}/{name}"
        finally:
            self._command(name, "dropDatabase")

    def _answers(self):
        return self._command("admin", "ping")

    def _command(self, database, command):
        import pymongo

        client = pymongo.MongoClient(LOOPBACK, self.port, serverSelectionTimeoutMS=500)
        with client, suppress(pymongo.errors.ConnectionFailure):
            return client[database].command(command)
        return None

    def _options(self):
        return ["--port", str(self.port), "--wiredTigerCacheSizeGB", "0.5", "--nounixsocket"]

    def _in_container(self):
        return _Container("mongo:8", [self.port], command=self._options())

    def _from(self, prefix):
        data = self._folder / "data"
        data.mkdir()
        options = ["--bind_ip", LOOPBACK, "--dbpath", data, *self._options()]
        return _Process([prefix / "bin/mongod", *options], self._folder)
