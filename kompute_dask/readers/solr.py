"""Query the `experiment` core of the IMPC's Solr, a page at a time and with retries."""

import json
import socket
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kompute_dask.errors import InputError, RunError
from kompute_dask.storage import web
from kompute_dask.storage.retry import retrying

Document = dict[str, Any]

UNIQUE_KEY = "id"
_WRONG_ADDRESS_STATUSES = {401, 403, 404}
_COMPRESSED = {"Accept-Encoding": "gzip"}


def any_of(field: str, values: Iterable[str]) -> str:
    """A filter for exactly these values. Inside quotes, only the quote and the backslash mean anything."""
    quoted = ['"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"' for value in values]
    return f"{field}:{quoted[0]}" if len(quoted) == 1 else f"{field}:({' OR '.join(quoted)})"


@dataclass(frozen=True)
class Solr:
    url: str
    page_size: int
    timeout: float

    def counts(self, field: str, filters: Sequence[str]) -> dict[str, int]:
        """How many matching documents have each value of a field."""
        facet = {"facet": "on", "facet.field": field, "facet.limit": -1, "facet.mincount": 1}
        flat = self._select(filters, {"rows": 0, **facet})["facet_counts"]["facet_fields"][field]
        return {value: count for value, count in zip(flat[::2], flat[1::2], strict=True) if count}

    def pages(self, filters: Sequence[str], fields: Sequence[str]) -> Iterator[list[Document]]:
        """Every matching document exactly once, or a RunError.

        Without a sort on the unique key, Solr may order each page differently. It may also cap a page.
        """
        request = {"fl": ",".join(fields), "sort": f"{UNIQUE_KEY} asc", "rows": self.page_size}
        seen: set[str] = set()
        expected = None
        while expected is None or len(seen) < expected:
            start = len(seen)
            response = self._select(filters, {**request, "start": start})["response"]
            documents, found = response["docs"], response["numFound"]
            seen.update(document[UNIQUE_KEY] for document in documents)
            if expected not in (None, found):
                raise RunError(f"{self.url} changed while it was read: {expected:,} rows became {found:,}.")
            if len(seen) != start + len(documents) or len(seen) > found or (found and not documents):
                raise RunError(f"{self.url} promised {found:,} rows, but its pages repeated rows or ran out.")
            expected = found
            yield documents

    def _select(self, filters: Sequence[str], parameters: dict[str, Any]) -> dict[str, Any]:
        query = urllib.parse.urlencode({"q": "*:*", "fq": filters, "wt": "json", **parameters}, doseq=True)
        return retrying(lambda: self._reply(f"{self.url}/experiment/select?{query}"), self.url)

    def _reply(self, address: str) -> dict[str, Any]:
        """Send one query, and check the reply. A failure that is worth a retry is a `ConnectionError`."""
        try:
            with web.talking(self.url), web.request("GET", address, _COMPRESSED, self.timeout) as response:
                status, body = response.status, response.read()
        except socket.gaierror as error:
            raise ConnectionError(error) from None
        if status in _WRONG_ADDRESS_STATUSES:
            raise InputError(f"{self.url} has no open experiment core (HTTP {status}). Check --solr-url.")
        if status != 200:
            explanation = " ".join(body[:600].decode(errors="replace").split())
            raise RunError(f"{self.url} refused a query (HTTP {status}): {explanation}")
        try:
            reply = json.loads(body)
        except ValueError:
            raise ConnectionError("its reply is not JSON") from None
        if not isinstance(reply, dict) or "responseHeader" not in reply:
            raise InputError(f"{self.url} does not answer as Solr does. Check --solr-url.")
        if reply["responseHeader"].get("status") or reply["responseHeader"].get("partialResults"):
            raise ConnectionError("its reply is incomplete")
        return reply
