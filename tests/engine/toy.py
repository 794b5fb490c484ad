"""A toy job with the shape of a real one: a step whose temporary files a second step turns into a table."""

from pathlib import Path

import pyarrow as pa

from kompute_dask.config.base import Settings
from kompute_dask.config.run import RunSettings
from kompute_dask.engine import Output, RowCounts, Step, Unit, part_name, start_run
from kompute_dask.errors import InputError

performed = []


class Scale(Settings):
    scale: int = 1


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
        Step("square", {"inputs": list(numbers)}, squares),
        Step("publish", {"settings": [Scale(scale=scale)]}, published, consumes="square"),
        Step("remark", {}, [Unit("remark", remark)], after=["publish"]),
    )


def run_toy(out, client, numbers=(1, 2, 3), scale=1, with_remark=True, revision=1, **settings):
    """Run the job, and return the units that were performed."""
    performed.clear()
    first, second, third = stages(numbers, scale)
    with start_run(RunSettings(out=str(out), **settings), client) as run:
        with run.stage("publish", revision), run.transaction():
            run.execute(first)
            run.execute(second)
        if with_remark:
            with run.stage("remark", 1):
                run.execute(third)
    return sorted(performed)


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
