"""Download one file, with time-outs, retries and a checksum."""

import time
from pathlib import Path
from urllib.parse import urlsplit

import requests

from deer_cli.errors import DeerError, first_line
from deer_cli.progress import bar
from deer_cli.store.files import sha256

MAX_BYTES = 8 * 10**9
TIMEOUTS = (10.0, 60.0)  # seconds to connect, and between bytes
RETRY_WAITS = (1.0, 2.0, 4.0)


def download(url: str, target: Path, checksum: str | None) -> None:
    """Write `url` to `target`, which should be a scratch path: after a failure it may hold part of the file."""
    for wait in (*RETRY_WAITS, None):
        try:
            _stream(url, target)
            break
        except requests.RequestException as error:
            status = error.response.status_code if error.response is not None else None
            refused = status is not None and status < 500 and status not in (408, 429)
            if refused or wait is None or isinstance(error, ValueError):  # a malformed URL is a ValueError
                cause = f"HTTP {status}" if status else _describe(error)
                raise DeerError(
                    f"Cannot download {shown(url)} ({cause}); check the address and the network."
                ) from error
            time.sleep(wait)
    if checksum and sha256(target) != checksum.lower():
        raise DeerError(f"{shown(url)} does not match its SHA-256 checksum; check the address and the checksum.")


def shown(url: str) -> str:
    """The address without the credentials that it may carry."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _stream(url: str, target: Path) -> None:
    with requests.get(url, stream=True, timeout=TIMEOUTS) as response:
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0))
        with target.open("wb") as file, bar(f"Downloading {Path(urlsplit(url).path).name}", size or None) as update:
            for chunk in response.iter_content(1 << 20):  # raises if the body ends before Content-Length
                file.write(chunk)
                update(file.tell())
                if max(size, file.tell()) > MAX_BYTES:
                    raise DeerError(f"{shown(url)} is over the limit of {MAX_BYTES:,} bytes; check the address.")


def _describe(error: requests.RequestException) -> str:
    causes = {
        requests.Timeout: "timed out",
        requests.exceptions.SSLError: "the TLS certificate or handshake failed",
        requests.ConnectionError: "no connection",
        requests.exceptions.ChunkedEncodingError: "the transfer broke off",
    }
    return next((cause for kind, cause in causes.items() if isinstance(error, kind)), first_line(error))
