"""Send HTTP requests. A failure that may pass raises `ConnectionError`, which `retrying` retries."""

import functools
import socket
import ssl
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import HTTPError, LocationValueError, MaxRetryError

from kompute_dask.errors import InputError
from kompute_dask.storage import retry
from kompute_dask.storage.credentials import redact
from kompute_dask.version import __version__

SILENCE_SECONDS = 60.0  # between two bytes; a whole download may take any time
_LONGEST_RETRY_AFTER_SECONDS = 60.0


class _Retry(urllib3.Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        return min(super().parse_retry_after(retry_after), _LONGEST_RETRY_AFTER_SECONDS)


# urllib3 follows redirects and obeys Retry-After. Lost connections are left to `retrying`, since urllib3
# would log the address with its signature, and cannot go on in the middle of a reply.
_RETRY = _Retry(total=None, connect=0, read=False, other=0, redirect=10, status=2, raise_on_status=False)


def request(
    method: str, url: str, headers: Mapping[str, str] | None = None, timeout: float | None = None
) -> urllib3.BaseHTTPResponse:
    """The server's answer, with its body yet to be read under `talking`."""
    with talking(url):
        address = urllib3.util.parse_url(url)
        sent = urllib3.make_headers(user_agent=f"kompute-dask/{__version__}", basic_auth=_login(address))
        is_direct = urllib.request.proxy_bypass(address.netloc or "")
        proxy = None if is_direct else urllib.request.getproxies().get(address.scheme or "")
        response = _pool(proxy).request(
            method,
            address._replace(auth=None).url,
            headers={**sent, **(headers or {})},
            timeout=timeout or SILENCE_SECONDS,
            retries=_RETRY,
            preload_content=False,
        )
    history = response.retries.history if response.retries else ()
    retry.uncounted.add(sum(not attempt.redirect_location for attempt in history))
    if response.status in retry.PASSING_STATUSES:
        response.close()
        raise ConnectionError(f"HTTP {response.status}")
    return response


@contextmanager
def talking(url: str) -> Iterator[None]:
    """Turn urllib3's errors into ours. Its messages quote the query, so only their cause is passed on."""
    try:
        yield
    except LocationValueError:
        raise InputError(f"{redact(url)} is not a web address. Check its spelling.") from None
    except HTTPError as error:
        cause = error.reason if isinstance(error, MaxRetryError) else error
        if cause and cause.args and isinstance(cause.args[0], ssl.SSLCertVerificationError):
            raise InputError(
                f"{redact(url)} has a certificate that cannot be trusted ({cause.args[0].verify_message}). "
                "SSL_CERT_FILE can name your institute's authority."
            ) from None
        lookup = cause and cause.__cause__
        if isinstance(lookup, socket.gaierror):
            raise lookup from None
        raise ConnectionError(str(cause)) from None


def _login(address: urllib3.util.Url) -> str | None:
    return address.auth and unquote(address.auth if ":" in address.auth else f"{address.auth}:")


@functools.cache
def _pool(proxy: str | None) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager()
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = urllib3.make_headers(proxy_basic_auth=_login(address))
    return urllib3.ProxyManager(address.url, proxy_headers=headers)
