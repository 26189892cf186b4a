"""What a client needs to reach a server beyond loopback: its certificate and its token."""

import codecs
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

VARIABLE = "WORLDSIM_CREDENTIALS"  # Names the folder, so that no secret is in the environment.
CERTIFICATE_FILE = "certificate.pem"
TOKEN_FILE = "token"
HEADER = "authorization"

_TOKEN = re.compile(rb"[\w.~+/=-]{16,512}")
_REMEDY = "Name a folder from `worldsim credentials`."


@dataclass(frozen=True)
class Credentials:
    certificate: bytes  # PEM
    token: str = field(repr=False)

    @classmethod
    def load(cls, folder: str | Path) -> "Credentials":
        certificate, token = (read_file(folder, name) for name in (CERTIFICATE_FILE, TOKEN_FILE))
        if b"-----END CERTIFICATE-----" not in certificate:
            raise ValueError(f"The credentials' {CERTIFICATE_FILE} is not PEM. {_REMEDY}")
        if not _TOKEN.fullmatch(token):
            raise ValueError(
                f"The credentials' {TOKEN_FILE} must be 16 to 512 letters, digits and -._~+/=. "
                + _REMEDY
            )
        return cls(certificate, token.decode())

    @classmethod
    def named(cls, folder: str | Path | None) -> "Credentials | None":
        """Those in `folder`, which is by default the environment's. An empty name means none."""
        folder = os.environ.get(VARIABLE) if folder is None else folder
        return cls.load(folder) if folder else None

    def metadata(self) -> tuple[tuple[str, str]]:
        return ((HEADER, f"Bearer {self.token}"),)


def read_file(folder: str | Path, name: str) -> bytes:
    """Errors leave the folder's name out, since a token is easily given in its place."""
    try:
        content = (Path(folder).expanduser() / name).read_bytes()
    except OSError as error:
        raise ValueError(
            f"Cannot read `{name}` in the credentials' folder: {error.strerror}. {_REMEDY}"
        ) from None
    return content.removeprefix(codecs.BOM_UTF8).strip()
