"""Convert a URL to an fsspec file system and path, and back."""

import ftplib
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import fsspec

from kompute_dask.storage.retry import ListingInterruptedError

# Servers from which a file is downloaded from its start to its end, and to which nothing is written.
DOWNLOADED = ("http", "https", "ftp")
PARALLEL_REQUESTS = 32


def protocol_of(url: str) -> str:
    scheme, separator, _ = url.partition("://")
    return scheme.lower() if separator else "file"


def filesystem(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system and path of a URL. Listings are never cached: other machines write there too."""
    protocol = protocol_of(url)
    if protocol == "ftp":
        return _ftp(url)
    if protocol in ("s3", "s3a"):
        return _s3(url)
    return fsspec.core.url_to_fs(url, **({} if protocol == "file" else {"use_listings_cache": False}))


def address_of(path: str, fs: fsspec.AbstractFileSystem, beside: str) -> str:
    """The URL of a path that lies on the same host as another URL. fsspec's paths leave hosts out."""
    if protocol_of(beside) == "file":
        return path
    scheme, _, rest = beside.partition("://")
    host = f"{scheme}://{rest.partition('/')[0]}/"
    return host + path.removeprefix(fs._strip_protocol(host)).lstrip("/")


def _s3(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """Open S3. botocore tries a request three times in seconds; `retrying` waits out longer failures."""
    config: dict[str, Any] = {"retries": {"mode": "standard"}, "max_pool_connections": PARALLEL_REQUESTS}
    config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    # With any concurrency, s3fs asks for the size of each file before it reads it.
    fs, path = fsspec.core.url_to_fs(url, use_listings_cache=False, max_concurrency=1, config_kwargs=config)
    fs.retries = 1  # its own would multiply those two
    return fs, path


def _ftp(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    address = urlsplit(url)
    login = {"username": unquote(address.username or ""), "password": unquote(address.password or "")}
    try:
        fs = fsspec.filesystem("ftp", host=address.hostname, port=address.port or 21, **login)
    except ftplib.error_perm:
        raise PermissionError("the FTP server refuses the login") from None
    fs.ftp.retrlines = partial(_list_or_fail, fs.ftp.retrlines)
    return fs, "/" + url.partition("://")[2].partition("/")[2].strip("/")


def _list_or_fail(list_folder: Callable[..., str], *arguments: Any) -> str:
    try:
        return list_folder(*arguments)
    except (ftplib.error_temp, OSError, EOFError) as error:
        if str(error).startswith("450"):  # some servers' word for a folder that is not there
            raise
        raise ListingInterruptedError(str(error)) from None
