"""Keeping the credentials that a URL can carry out of everything that is shown or stored."""

import re

_USERINFO = re.compile(r"(?<=://)(?:[^\s/@:]+:[^\s@]*?[^\s/@:\d][^\s]*|[^\s/]+)@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s\"'=]*=[^\s\"']*")


def redact(text: str) -> str:
    """Blank the user name, password and query string (a signature, often) of each URL in the text."""
    return _QUERY.sub(r"\1?***", _USERINFO.sub("***@", text))


def has_credentials(url: str) -> bool:
    return redact(url) != url
