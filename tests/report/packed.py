"""Read the page's tables as its scripts do."""

import gzip
import json
from base64 import b64decode

import numpy as np
import pandas as pd


def unpacked(table):
    columns, planes = table["columns"], np.frombuffer(gzip.decompress(b64decode(table["codes"])), np.uint8)
    columns = json.loads(gzip.decompress(b64decode(columns))) if isinstance(columns, str) else columns
    cells = {}
    for name, column in columns.items():
        own, planes = np.split(planes, [column["width"] * table["rows"]])
        codes = 256 ** np.arange(column["width"]) @ own.reshape(-1, table["rows"])
        cells[name] = np.array(column["levels"].split("\n"), object)[codes]
    return pd.DataFrame(cells)
