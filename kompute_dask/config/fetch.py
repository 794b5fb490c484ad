"""Settings of a download from Solr."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from kompute_dask.config.base import Settings


class FetchSettings(Settings):
    solr_url: str = Field(
        "https://www.ebi.ac.uk/mi/impc/solr", description="The Solr server that has the experiment core."
    )
    page_size: int = Field(5000, ge=1, le=100_000, description="Rows to ask for in one request.")
    solr_timeout: float = Field(30, gt=0, description="Seconds of silence after which a request is repeated.")

    @field_validator("solr_url")
    @classmethod
    def _server_address(cls, url: str) -> str:
        parts = urlsplit(url)
        is_plain = parts.hostname and parts.port != 0 and not set(url) & set("@?# ") and url.isascii()
        if parts.scheme not in ("http", "https") or not is_plain:
            raise ValueError("give an http:// or https:// address, without a login or a query")
        return url.rstrip("/").removesuffix("/select").removesuffix("/experiment")
