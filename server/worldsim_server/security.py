"""The server's side of TLS and the token: making them, loading them and demanding the token."""

import hmac
import ipaddress
import secrets
import ssl
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc

from worldsim_client.credentials import CERTIFICATE_FILE, TOKEN_FILE, Credentials, read_file

KEY_FILE = "key.pem"
CLIENT_FOLDER = "client"
VALID_DAYS = 3650

_HEALTH = "/grpc.health.v1.Health/Check"  # Probes carry no token, and learn nothing.


@dataclass(frozen=True)
class ServerCredentials:
    shared: Credentials
    key: bytes = field(repr=False)  # PEM

    @classmethod
    def load(cls, folder: str | Path) -> "ServerCredentials":
        loaded, path = cls(Credentials.load(folder), read_file(folder, KEY_FILE)), Path(folder)
        try:  # gRPC would report a bad pair as a port that it cannot bind.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                path.expanduser() / CERTIFICATE_FILE, path.expanduser() / KEY_FILE, password=""
            )
        except ssl.SSLError:
            raise ValueError(
                f"The credentials' {KEY_FILE} is not the unencrypted key of their "
                f"{CERTIFICATE_FILE}. Make both again with `worldsim credentials`."
            ) from None
        return loaded

    def tls(self) -> grpc.ServerCredentials:
        return grpc.ssl_server_credentials([(self.key, self.shared.certificate)])

    def admits(self, metadata: Iterable[tuple[str, str | bytes]]) -> bool:
        ((header, expected),) = self.shared.metadata()
        given = dict(metadata).get(header, "")
        return hmac.compare_digest(ascii(given), ascii(expected))


class TokenCheck(grpc.aio.ServerInterceptor):
    def __init__(self, credentials: ServerCredentials, on_refusal: Callable[[str], None]) -> None:
        """`on_refusal` gets the peer."""
        self._credentials, self._on_refusal = credentials, on_refusal

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[grpc.RpcMethodHandler]],
        call: grpc.HandlerCallDetails,
    ) -> grpc.RpcMethodHandler:
        if call.method == _HEALTH or self._credentials.admits(call.invocation_metadata):
            return await continuation(call)
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    async def _refuse(self, _requests: object, context: grpc.aio.ServicerContext) -> None:
        self._on_refusal(context.peer())
        await context.abort(
            grpc.StatusCode.UNAUTHENTICATED,
            "Send this server's token as the metadata `authorization: Bearer TOKEN`.",
        )


def write_credentials(folder: Path, hosts: Iterable[str]) -> None:
    """Fills `folder` for a server that clients reach as `hosts`, and a subfolder for clients."""
    key, certificate = _self_signed(hosts)
    shared = {CERTIFICATE_FILE: certificate, TOKEN_FILE: f"{secrets.token_urlsafe(32)}\n".encode()}
    for place, files in ((folder, {**shared, KEY_FILE: key}), (folder / CLIENT_FOLDER, shared)):
        place.mkdir(exist_ok=True)
        place.chmod(0o700)
        for name, content in files.items():
            (place / name).touch(0o600)
            (place / name).write_bytes(content)


def _self_signed(hosts: Iterable[str]) -> tuple[bytes, bytes]:
    # Imported late, as serving has no use for it.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def alternative_name(host: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            return x509.DNSName(host)

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "worldsim")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # For clients whose clocks are behind.
        .not_valid_after(now + timedelta(days=VALID_DAYS))
        .add_extension(x509.SubjectAlternativeName(map(alternative_name, hosts)), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    unencrypted = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(pem, *unencrypted), certificate.public_bytes(pem)
