"""Which hosts and addresses may be fetched. Posts hold strangers' URLs."""

from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from stook_archive.settings import Settings
from stook_harvesters.problems import Fatal

_NAT64 = ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if ip in _NAT64:
            ip = ip_address(int(ip) & 0xFFFFFFFF)
        elif ip.is_site_local:
            return False
        else:
            ip = ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


@dataclass(frozen=True)
class Guard:
    allowed: frozenset[str]  # "host" or "host:port"
    offline: bool

    @classmethod
    def of(cls, settings: Settings) -> "Guard":
        bases = {urlsplit(url).hostname or "" for url in settings.base_urls}
        return cls(settings.allow_hosts | bases, settings.offline)

    def check_host(self, host: str, port: int) -> None:
        """Called before the name is looked up."""
        if self.offline and not self._allows(host, port):
            raise Fatal("host_refused", f"{host} is refused because STOOK_OFFLINE is set")

    def check_address(self, host: str, port: int, address: str) -> None:
        """Called with the very address that will be connected to."""
        if not self._allows(host, port) and not is_public(address):
            raise Fatal(
                "host_refused",
                f"{host} has the private address {address}; STOOK_ALLOW_HOSTS can allow it",
            )

    def _allows(self, host: str, port: int) -> bool:
        return not self.allowed.isdisjoint({host.lower(), f"{host.lower()}:{port}"})
