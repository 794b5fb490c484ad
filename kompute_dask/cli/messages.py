"""Print log messages and errors to standard error, with credentials blanked."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterator

from kompute_dask.storage.credentials import redact


class Messages(logging.Handler):
    """Shows our own log, and keeps other libraries' logs, which may quote URLs, off the terminal."""

    as_json = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("kompute_dask"):
            self.say(record.getMessage(), record.levelname.lower())

    def say(self, message: str, level: str = "error") -> None:
        text = redact(message)
        # sys.stderr is looked up each time, because a progress bar redirects it while it is drawn.
        print(json.dumps({level: text}) if self.as_json else text, file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        logging.getLogger().addHandler(self)
        logging.getLogger("kompute_dask").setLevel(logging.INFO)
        try:
            yield
        finally:
            logging.getLogger().removeHandler(self)
