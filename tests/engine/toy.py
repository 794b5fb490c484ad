"""A toy job with the shape of a real one: a step whose temporary files a second step turns into a table."""

from pathlib import Path

import pyarrow as pa

from kompute_dask.config.run import RunSettings
from kompute_dask.errors import InputError
from kompute_dask.stages.engine import Output, RowCounts, Stage, Unit, open_run, part_name

performed = []


def square(store, name, number):
    performed.append(f"square {name}")
    if number < 0:
        raise InputError("a negative number")
    table = pa.table({"square": [number**2]})
    return Output(temporary={f"work/{name}.parquet": table}, rows=RowCounts(3, 2, {"odd": 1}), data=number)


def publish(store, name, scale):
    performed.append(f"publish {name}")
    value = store.read_table(f"work/{name}.parquet")["square"][0].as_py() * scale
    return Output({f"results/{name}.parquet": pa.table({"value": [value]})}, counts={"total": value})


def remark(store):
    performed.append("remark")
    return Output({"remark.txt": b"done"})


def stages(numbers=(1, 2, 3), scale=1):
    names = [part_name(index) for index in range(len(numbers))]
    squares = [Unit(name, square, (name, number)) for name, number in zip(names, numbers, strict=True)]
    published = [Unit(name, publish, (name, scale), needs=(name,)) for name in names]
    return (
        Stage("square", {"inputs": list(numbers)}, squares),
        Stage("publish", {"settings": {"scale": scale}}, published, consumes="square"),
        Stage("remark", {}, [Unit("remark", remark)], after=["publish"]),
    )


def run_toy(out, client, numbers=(1, 2, 3), scale=1, with_remark=True, **settings):
    """Run the job, and return the units that were performed."""
    performed.clear()
    first, second, third = stages(numbers, scale)
    with open_run(RunSettings(out=str(out), **settings), client) as run:
        with run.trial():
            run.execute(first)
            run.execute(second)
        if with_remark:
            run.execute(third)
    return sorted(performed)


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
