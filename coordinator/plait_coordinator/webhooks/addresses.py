"""Addresses to which no webhook goes, since a cloud answers there with the coordinator's own credentials."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# Those that are not link-local: Alibaba, Oracle, Azure, then AWS and Google over IPv6.
_METADATA = ("100.100.100.200", "192.0.0.192", "168.63.129.16", "fd00:ec2::/32", "fd20:ce::254")
_NAT64 = ip_network("64:ff9b::/96")


def is_refused(host: str) -> bool:
    """A name is not: what it resolves to is checked at each delivery."""
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return False
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_link_local or address.is_unspecified or any(address in ip_network(each) for each in _METADATA)
