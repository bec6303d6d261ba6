"""SSRF protection: an HTTP transport that connects only to public addresses."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator, Sequence
from functools import cache
from ssl import SSLContext

import httpx2
from django.core.exceptions import ValidationError

CONNECT_TIMEOUT_SECONDS = 8
# These networks embed an IPv4 address in the low 32 bits, which a gateway would connect to.
_IPV4_EMBEDDING_NETWORKS = [
    ipaddress.ip_network(cidr) for cidr in ("64:ff9b::/96", "::ffff:0:0/96")
]


class RequestBlockedError(ValidationError):
    pass


def is_public_address(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _IPV4_EMBEDDING_NETWORKS):
            return is_public_address(str(ipaddress.IPv4Address(int(address) % 2**32)))
        if address not in ipaddress.ip_network("2000::/3") or address.sixtofour:
            return False
    elif address in ipaddress.ip_network("192.0.0.0/24"):
        return False
    return address.is_global and not address.is_multicast


async def resolve_host(host: str, port: int) -> list[str]:
    loop = asyncio.get_running_loop()
    address_infos = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address_info[4][0]) for address_info in address_infos))


@cache
def get_ssl_context() -> SSLContext:
    return httpx2.create_ssl_context()


class PublicOnlyTransport(httpx2.AsyncHTTPTransport):
    """Pins each request, including redirects, to the IP address that it validated."""

    def __init__(self, allowed_hosts: Sequence[str], setting_name: str, max_bytes: int) -> None:
        # No keep-alive: a pooled connection would be reused for any host at the same IP address.
        limits = httpx2.Limits(max_keepalive_connections=0)
        super().__init__(verify=get_ssl_context(), limits=limits)
        self._allowed_hosts = [host.strip().lower() for host in allowed_hosts]
        self._setting_name, self._max_bytes = setting_name, max_bytes

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        host = url.raw_host.decode("ascii")
        *other_addresses, last_address = await self._resolve_allowed_addresses(url, host)
        request.headers["Accept-Encoding"] = "identity"  # Avoids decompression bombs.
        for address in other_addresses[:3]:
            try:
                return await self._send_to_address(request, host, address)
            except httpx2.ConnectError, httpx2.ConnectTimeout:
                continue
        return await self._send_to_address(request, host, last_address)

    async def _resolve_allowed_addresses(self, url: httpx2.URL, host: str) -> list[str]:
        if url.scheme not in ("http", "https") or not host:
            raise RequestBlockedError("Only http and https addresses can be reached.")
        port = url.port or (443 if url.scheme == "https" else 80)
        try:
            addresses = await resolve_host(host, port)
        except (OSError, ValueError, OverflowError) as error:
            raise RequestBlockedError(f"The host {host} was not found.") from error
        is_allowed = host in self._allowed_hosts or f"{host}:{port}" in self._allowed_hosts
        if not (is_allowed or all(map(is_public_address, addresses))):
            raise RequestBlockedError(
                f"{host} is not a public address. Only the operator can allow it, in "
                f"{self._setting_name}."
            )
        return addresses

    async def _send_to_address(
        self, request: httpx2.Request, host: str, address: str
    ) -> httpx2.Response:
        pinned_request = httpx2.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": host},
        )
        response = await super().handle_async_request(pinned_request)
        if response.headers.get("content-encoding", "identity").lower() not in ("identity", "gzip"):
            await response.aclose()
            message = f"{host} used a Content-Encoding that was not requested."
            raise RequestBlockedError(message)
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _SizeLimitedStream(response.stream, self._max_bytes)
        return response


def build_size_error(max_bytes: int) -> RequestBlockedError:
    return RequestBlockedError(f"The response is larger than {max_bytes // 2**20} MB.")


class _SizeLimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, max_bytes: int) -> None:
        self._stream, self._max_bytes = stream, max_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size_bytes = 0
        async for chunk in self._stream:
            if (size_bytes := size_bytes + len(chunk)) > self._max_bytes:
                raise build_size_error(self._max_bytes)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
