"""Where the server may listen."""

import errno
import ipaddress
import socket

_LOCALHOST = ("127.0.0.1", "::1")
_ATTEMPTS_AT_ANY_PORT = 10


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listening_hosts(host: str, secured: bool = False) -> list[str]:
    """The IP addresses to bind for `host`.

    A client of "localhost" may try either IPv4 or IPv6, so a server takes both: otherwise two
    servers could share a port and split each other's clients.
    """
    if host == "localhost":
        return [ip for ip in _LOCALHOST if _exists(ip)]
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        address = None
    if not secured and (address is None or not address.is_loopback):
        raise ValueError(
            f"{host!r} is not a loopback address, and the server has no TLS or token. Make both "
            "with `worldsim credentials --out DIR`, and serve with `--credentials DIR`."
        )
    if address is None:
        raise ValueError(f"{host!r} is not an IP address. Give one, or 0.0.0.0 for all of them.")
    if str(address) in _LOCALHOST:
        return [ip for ip in _LOCALHOST if ip == str(address) or _exists(ip)]
    return [host]


def available_port(host: str, port: int, secured: bool = False) -> int:
    """`port` if it is free on all of `host`'s addresses, or any such port for 0."""
    if not 0 <= port <= 65535:
        raise ValueError(f"A port is from 1 to 65535, or 0 for any free one, not {port}.")
    hosts = listening_hosts(host, secured)
    for _ in range(1 if port else _ATTEMPTS_AT_ANY_PORT):
        candidate = port
        try:
            for ip in hosts:
                candidate = _try_binding(ip, candidate)
            return candidate
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise OSError(
                    f"Cannot listen on {format_address(ip, port)}: {error.strerror}. "
                    "Choose another host or port."
                ) from None
    raise port_taken(port)


def port_taken(port: int) -> OSError:
    return OSError(
        f"Port {port} is already in use. Stop what is listening there, or choose another port "
        "(0 picks a free one)."
    )


def _try_binding(ip: str, port: int) -> int:
    with socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET) as probe:
        # As gRPC does, so that a stopped server's lingering connections do not block a restart.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((ip, port))
        return probe.getsockname()[1]


def _exists(ip: str) -> bool:
    try:
        _try_binding(ip, 0)
    except OSError:
        return False
    return True
