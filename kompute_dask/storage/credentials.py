"""Remove the credentials that a URL can carry from everything that is shown or stored."""

import re

# A secret key may hold a slash, so only digits after the colon mark a port rather than a password.
_PASSWORD = re.compile(r"(?<=://)(?<!file://)[^\s/:]*:(?!\d+[/?])\S*@")
# A name alone can be a token. In these schemes it is a container, a bucket or a user, and no secret.
_AZURE_SCHEMES = ("abfs", "abfss", "adl", "az", "wasb", "wasbs")
_NAMED_PLACES = {*_AZURE_SCHEMES, "oci", "ftp", "sftp", "ssh", "smb", "hdfs", "file"}
_NAME = re.compile(r"\b(\w+)://[^\s/?]+@")
# Outside HTTP, a question mark with no name=value after it is part of a glob.
_QUERY = re.compile(r"(https?://[^\s?]*|://[^\s?]*(?=\?[\w-]+=))\?[^\s\"']+", re.IGNORECASE)


def redact(text: str) -> str:
    """Blank the user name, password and query string (a signature, often) of each URL in the text."""
    if "://" not in text:
        return text
    return _QUERY.sub(r"\1?***", _NAME.sub(_without_token, _PASSWORD.sub("***@", text)))


def _without_token(match: re.Match[str]) -> str:
    return match[0] if match[1].lower() in _NAMED_PLACES else f"{match[1]}://***@"


def has_credentials(url: str) -> bool:
    return redact(url) != url
