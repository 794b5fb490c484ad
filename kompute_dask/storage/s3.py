"""Make single requests to S3, and name its error code when it refuses one."""

import asyncio
import base64
import functools
import hashlib
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import fsspec
from fsspec.asyn import sync
from s3fs import S3FileSystem

from kompute_dask.errors import StoreRefusal
from kompute_dask.storage.retry import is_transient

CONNECTIONS = 64
# A connection that goes dead in the middle of an upload has no timeout of its own.
UPLOAD_SECONDS, SLOWEST_BYTES_PER_SECOND = 15.0, 100e3
_MOST_DELETED = 1000  # by one request
_NOT_FOUND, _NO_SUCH_RANGE = 404, 416
_ADVICE = {
    **dict.fromkeys(("ExpiredToken", "TokenRefreshRequired", "InvalidToken"), " Renew the credentials."),
    **dict.fromkeys(("InvalidAccessKeyId", "SignatureDoesNotMatch"), " Check the AWS keys."),
    "RequestTimeTooSkewed": " Set this machine's clock.",
}

_opening = threading.Lock()


class Span(NamedTuple):
    """Some bytes of an object, with the size and ETag of the whole."""

    content: bytes
    size: int
    etag: str


class S3Client(S3FileSystem):
    """s3fs without retries of its own: `retrying` makes and counts them all."""

    retries = 1

    def span(self, path: str, wanted: str | None = None) -> Span:
        """The bytes that an HTTP range such as "0-99" or "-100" names, or all."""
        return sync(self.loop, self._span, path, wanted)

    def entries(self, folder: str) -> list[dict[str, Any]]:
        """What lies directly in a folder. `ls` would also list the parent of an empty one."""
        return sync(self.loop, self._lsdir, folder)

    def holds(self, path: str) -> bool:
        """Whether there is such an object. `exists` would also look for a folder."""
        bucket, key, _ = self.split_path(path)
        try:
            self.call_s3("head_object", Bucket=bucket, Key=key)
        except FileNotFoundError:
            return False
        return True

    def remove_all(self, paths: Sequence[str]) -> bool:
        """Delete objects of one bucket, many with each request. Returns whether all went."""
        bucket, keys = self.split_path(paths[0])[0], [{"Key": self.split_path(path)[1]} for path in paths]
        batches = (keys[start : start + _MOST_DELETED] for start in range(0, len(keys), _MOST_DELETED))
        requests = ({"Bucket": bucket, "Delete": {"Objects": batch, "Quiet": True}} for batch in batches)
        return not any(self.call_s3("delete_objects", **request).get("Errors") for request in requests)

    async def _span(self, path: str, wanted: str | None) -> Span:
        bucket, key, _ = self.split_path(path)
        asked = {"Range": f"bytes={wanted}"} if wanted else {}
        try:
            answer = await self._call_s3("get_object", Bucket=bucket, Key=key, **asked)
        except StoreRefusal as refusal:
            if _answer_to(refusal)[0] != _NO_SUCH_RANGE:
                raise
            return await self._span(path, None)  # It is empty, or has become shorter.
        try:
            content = await answer["Body"].read()
        finally:
            answer["Body"].close()
        size = answer.get("ContentRange", "").rpartition("/")[2]
        return Span(content, int(size or len(content)), answer.get("ETag", "").strip('"'))

    async def _call_s3(self, method: str, *options: Any, **request: Any) -> Any:
        seconds = None
        if isinstance(body := request.get("Body"), bytes):
            seconds = UPLOAD_SECONDS + len(body) / SLOWEST_BYTES_PER_SECOND
            # Every store checks this header, whereas only some know AWS's checksum trailers.
            request["ContentMD5"] = base64.b64encode(
                hashlib.md5(body, usedforsecurity=False).digest()
            ).decode()
        try:
            async with asyncio.timeout(seconds):
                return await super()._call_s3(method, *options, **request)
        except OSError as error:
            if method == "head_object" and _answer_to(error)[0] in (400, 401, 403):
                # The answer to a HEAD has no body, and so no error code.
                await self._span(f"{request['Bucket']}/{request['Key']}", "0-0")
            raise _with_code(error, f"{request.get('Bucket')}/{request.get('Key', '')}")  # noqa: B904

    async def _lsdir(self, path: str, *arguments: Any, **options: Any) -> Any:
        try:
            return await super()._lsdir(path, *arguments, **options)
        except OSError as error:
            raise _with_code(error, path)  # noqa: B904


def _answer_to(error: BaseException) -> tuple[int, dict[str, str]]:
    answer = getattr(error.__cause__, "response", None) or {}
    return answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), answer.get("Error", {})


def _with_code(error: OSError, path: str) -> OSError:
    """The error in S3's words, with the same cause. s3fs keeps only an errno."""
    status, stated = _answer_to(error)
    if status in (0, _NOT_FOUND):
        return error
    code = stated.get("Code") or str(status)
    words = f"{code}: {(stated.get('Message') or 'no reason given').rstrip('.')}"
    refusal = StoreRefusal(f"The store refuses a request for s3://{path} ({words}).{_ADVICE.get(code, '')}")
    coded = OSError(words) if is_transient(error) else refusal
    coded.__cause__ = error.__cause__
    return coded


def s3_client() -> S3Client:
    """This process's client. Another is made if the configuration changes, as in a notebook."""
    variables = sorted(item for item in os.environ.items() if item[0].startswith("AWS_"))
    with _opening:
        return _client(repr((os.getpid(), variables, fsspec.config.conf.get("s3"))))


@functools.lru_cache(maxsize=1)
def _client(configuration: str) -> S3Client:
    config: dict[str, Any] = {
        "retries": {"total_max_attempts": 1},
        "max_pool_connections": CONNECTIONS,
        "request_checksum_calculation": "when_required",
        "response_checksum_validation": "when_required",
    }
    config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    # With any concurrency, s3fs asks for the size of each file before it reads it.
    return S3Client(
        use_listings_cache=False, max_concurrency=1, config_kwargs=config, skip_instance_cache=True
    )
