"""Settings of a download."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from kompute_dask.config.base import Settings


class FetchSettings(Settings):
    knowledge: bool = Field(
        False, description="Download the ontologies, diseases, orthologues and the parameter-to-MP map."
    )
    knowledge_url: str | None = Field(
        None, description="A web folder that holds the knowledge files, in place of their public addresses."
    )
    solr_url: str = Field(
        "https://www.ebi.ac.uk/mi/impc/solr",
        description="The Solr server with the experiment and pipeline cores.",
    )
    page_size: int = Field(5000, ge=1, le=100_000, description="Rows to ask for in one request.")
    solr_timeout: float = Field(30, gt=0, description="Seconds of silence after which a request is repeated.")

    @field_validator("solr_url", "knowledge_url")
    @classmethod
    def _server_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        is_plain = parts.hostname and parts.port != 0 and not set(url) & set("@?# ") and url.isascii()
        if parts.scheme not in ("http", "https") or not is_plain:
            raise ValueError("give an http:// or https:// address, without a login or a query")
        return url.rstrip("/").removesuffix("/select").removesuffix("/experiment")
