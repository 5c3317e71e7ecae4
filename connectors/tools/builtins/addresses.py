"""Keeps the URLs that a model chose away from addresses that are not public."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

import aiohttp

Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")


@dataclass(slots=True)
class AddressGuard:
    """Judges each address as its socket is made, which no spelling, name or redirect gets past."""

    allowed: Sequence[Network]
    has_refused: bool = False

    def open_socket(self, info: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, (host, *_) = info
        if not self.allows(str(host)):
            self.has_refused = True
            raise PermissionError("the address is not public")
        return socket.socket(family, kind, protocol)

    def allows(self, host: str) -> bool:
        try:
            address = ip_address(host)
        except ValueError:
            return False  # Such as `127.1`, which the system would still take for an address.
        if isinstance(address, IPv6Address):
            translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
            address = address.ipv4_mapped or address.sixtofour or translated or address
        if any(address in network for network in self.allowed):
            return True
        site_local = isinstance(address, IPv6Address) and address.is_site_local
        return address.is_global and not (address.is_multicast or address.is_reserved or site_local)
