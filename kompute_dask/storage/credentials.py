"""Keeping the credentials that a URL can carry out of everything that is shown or stored."""

import re

# A secret key may hold a slash, so only digits after the colon mark a port rather than a password.
_USERINFO = re.compile(r"(?<=://)(?:[^\s/@:]+:(?!\d+[/?])\S*|[^\s/?]+)@")
# Outside HTTP, a question mark with no name=value after it is part of a glob.
_QUERY = re.compile(r"(https?://[^\s?]*|://[^\s?]*(?=\?[\w-]+=))\?[^\s\"']+", re.IGNORECASE)


def redact(text: str) -> str:
    """Blank the user name, password and query string (a signature, often) of each URL in the text."""
    return _QUERY.sub(r"\1?***", _USERINFO.sub("***@", text))


def has_credentials(url: str) -> bool:
    return redact(url) != url
