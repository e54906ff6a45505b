"""Addresses, and the certificates that go with them."""

import os
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from ._errors import InvalidRequest


def split_address(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address and parts.username is None:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InvalidRequest(f"{address!r} is not an address; write HOST:PORT, such as 127.0.0.1:7400")


class Security:
    """Plain TCP, or mutual TLS with a folder made by `convoy certs`."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.has_tls = folder is not None
        self._folder = None if folder is None else Path(folder)
        if self._folder and (self._folder / "clients/admin").is_dir():
            self._folder /= "clients/admin"
        try:
            self.context()
        except OSError as error:
            raise InvalidRequest(
                f"cannot use the certificates in {self._folder}: {error}; give a folder made by `convoy certs`"
            ) from error

    def context(self, *protocols: str) -> ssl.SSLContext | None:
        """Reads the files afresh, since a long-lived program outlasts its certificate."""
        if self._folder is None:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self._folder / "ca.pem")
        context.load_cert_chain(self._folder / "cert.pem", self._folder / "key.pem")
        if protocols:
            context.set_alpn_protocols(protocols)
        return context
