"""The address that a server listens on."""

import errno
import http.client
import ipaddress
import socket
from contextlib import closing
from dataclasses import dataclass

from onnie.supervisor.errors import StackError

LISTEN_BACKLOG_SIZE = (
    4096  # Twisted's default of 50 drops connections when a team reconnects at once.
)


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @property
    def url(self) -> str:
        return f"http://[{self.host}]:{self.port}" if ":" in self.host else f"http://{self}"

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return self.host in ("127.0.0.1", "localhost", "::1")

    @property
    def twisted_endpoint(self) -> str:
        interface = self._resolve_ip().replace(":", r"\:")
        return f"tcp:port={self.port}:interface={interface}:backlog={LISTEN_BACKLOG_SIZE}"

    def check_port_free(self) -> None:
        try:
            ip = self._resolve_ip()
            address_family = socket.AF_INET6 if ":" in ip else socket.AF_INET
            with socket.socket(address_family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((ip, self.port))
        except (OSError, UnicodeError) as error:
            if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
                message = f"Port {self.port} is already in use. Choose another with --port."
                raise PortInUseError(message) from error
            raise StackError(f"Cannot listen on {self}: {error}") from error

    def is_responding(self, path: str, timeout: float) -> bool:
        """Return whether GET `path` returns 200. Uses http.client, which ignores proxies."""
        ip = ipaddress.ip_address(self._resolve_ip())
        loopback_ip = "::1" if ip.version == 6 else "127.0.0.1"
        host = loopback_ip if ip.is_unspecified else self.host
        try:
            with closing(http.client.HTTPConnection(host, self.port, timeout)) as connection:
                connection.request("GET", path)
                return connection.getresponse().status == 200
        except OSError, http.client.HTTPException:
            return False

    def _resolve_ip(self) -> str:
        addresses = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        # Prefer IPv4.
        return str(min(addresses, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


class PortInUseError(StackError):
    pass
