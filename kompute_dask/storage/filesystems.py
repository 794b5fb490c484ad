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


def protocol_of(url: str) -> str:
    scheme, separator, _ = url.partition("://")
    return scheme.lower() if separator else "file"


def is_s3(url: str) -> bool:
    return protocol_of(url) in ("s3", "s3a")


def filesystem(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system and path of a URL. Listings are never cached: other machines write there too."""
    protocol = protocol_of(url)
    if protocol == "ftp":
        return _ftp(url)
    if is_s3(url):
        from kompute_dask.storage.s3 import s3_client

        client = s3_client()
        return client, client._strip_protocol(url)
    return fsspec.core.url_to_fs(url, **({} if protocol == "file" else {"use_listings_cache": False}))


def address_of(path: str, fs: fsspec.AbstractFileSystem, beside: str) -> str:
    """The URL of a path that lies on the same host as another URL. fsspec's paths leave hosts out."""
    if protocol_of(beside) == "file":
        return path
    scheme, _, rest = beside.partition("://")
    host = f"{scheme}://{rest.partition('/')[0]}/"
    return host + path.removeprefix(fs._strip_protocol(host)).lstrip("/")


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
