"""`worldsim credentials`: makes a TLS certificate, its key and a token."""

import argparse
import ipaddress
import re
import socket

import psutil

from worldsim.storage.atomic import atomic_folder
from worldsim.storage.formats import check_output
from worldsim_client.credentials import VARIABLE
from worldsim_server.security import CLIENT_FOLDER, KEY_FILE, write_credentials

_HOST_NAME = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*", re.ASCII)


def run(args: argparse.Namespace) -> None:
    for host in args.host:
        if not _is_host(host):
            raise ValueError(f"{host!r} is not a host name or an IP address. Give it with no port.")
    check_output(out := args.out, args.overwrite, "credentials folder", mark=KEY_FILE)
    hosts = list(dict.fromkeys([*args.host, *filter(_is_host, _own_hosts())]))
    with atomic_folder(out) as staged:
        write_credentials(staged, hosts)
    print(
        f"Made credentials for {', '.join(hosts)}.\n"
        f"Serve with: worldsim serve --host 0.0.0.0 --credentials {out}\n"
        f"Give each user a copy of {out / CLIENT_FOLDER}, to name in {VARIABLE}."
    )


def _own_hosts() -> list[str]:
    addresses = [
        address.address
        for interface in psutil.net_if_addrs().values()
        for address in interface
        if address.family in (socket.AF_INET, socket.AF_INET6) and "%" not in address.address
    ]
    return [socket.gethostname(), "localhost", "127.0.0.1", "::1", *addresses]


def _is_host(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return bool(_HOST_NAME.fullmatch(host))
