"""The proxy's connections to servers: guarded, verified and kept for reuse."""

import socket
import ssl
from functools import cached_property
from typing import Any

import certifi
import urllib3
from urllib3.connection import HTTPConnection

from stook_archive.settings import Settings
from stook_harvesters.capture.guard import Guard
from stook_harvesters.problems import Fatal, Unreachable

CONNECT_SECONDS = 10


class Upstream:
    def __init__(self, settings: Settings) -> None:
        self._guard = Guard.of(settings)
        self._ca_bundle = settings.ca_bundle
        self._pools = urllib3.PoolManager(num_pools=32, maxsize=2)

    def connect(self, scheme: str, host: str, port: int) -> tuple[Any, HTTPConnection]:
        """A connection, and the pool that warcprox returns it to."""
        self._guard.check_host(host, port)
        pool: Any = self._pools.connection_from_host(host, port, scheme)
        connection: HTTPConnection = pool._get_conn()
        if connection.sock is None:
            connection.sock = self.open(host, port, secure=scheme == "https")
        return pool, connection

    def open(self, host: str, port: int, secure: bool) -> socket.socket:
        """A new connection, which belongs to the caller."""
        self._guard.check_host(host, port)
        plain = self._open(host, port)
        return self._secure(plain, host) if secure else plain

    def close(self) -> None:
        self._pools.clear()

    def _open(self, host: str, port: int) -> socket.socket:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(address[0]) for *_, address in found]
        for address in addresses:
            self._guard.check_address(host, port, address)
        failure = None
        for address in addresses[:4]:
            try:
                opened = socket.create_connection((address, port), CONNECT_SECONDS)
            except OSError as error:
                failure = error
            else:
                opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return opened
        raise Unreachable(f"cannot connect to {host}: {failure}")

    def _secure(self, plain: socket.socket, host: str) -> ssl.SSLSocket:
        try:
            return self._context.wrap_socket(plain, server_hostname=host)
        except ssl.SSLCertVerificationError as error:
            raise Fatal(
                "bad_certificate",
                f"the certificate of {host} is not trusted ({error.verify_message}), so nothing "
                "was sent to it; for a private authority, set STOOK_CA_BUNDLE",
            ) from None
        finally:
            plain.close()  # wrapping has detached it, unless it failed first

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(certifi.where())
        if self._ca_bundle:
            try:
                context.load_verify_locations(self._ca_bundle)
            except OSError as error:
                raise Fatal(
                    "bad_certificate", f"STOOK_CA_BUNDLE: {self._ca_bundle}: {error.strerror}"
                ) from None
        return context
