"""Generates each suite's tables as Parquet files. Run with a root and a suite, it prints their folder."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ROWS_AT_SCALE_ONE = 10_000_000
# Multiplying by it gives each 64-bit number another.
ODD_FACTOR = 0x9E37_79B9_7F4A_7C15


def pick(rng: np.random.Generator, words: list[str], rows: int) -> pa.Array:
    return pa.array(words).take(rng.integers(0, len(words), rows))


def with_nulls(rng: np.random.Generator, values: pa.Array, share: float) -> pa.Array:
    return pc.if_else(rng.random(len(values)) < share, None, values)


def decimals(unscaled: np.ndarray, precision: int, scale: int) -> pa.Array:
    words = np.stack([unscaled, unscaled >> 63], axis=1)
    kind = pa.decimal128(precision, scale)
    return pa.Array.from_buffers(kind, len(unscaled), [None, pa.py_buffer(words)])


def expr(rng: np.random.Generator, rows: int) -> pa.Table:
    def ints(low: int, high: int, kind: type = np.int64) -> np.ndarray:
        return rng.integers(low, high, rows).astype(kind)

    hosts = [f"https://{a}.{b}.org/" for a in ("www", "m", "shop") for b in ("alpha", "köln", "zeta")]
    paths = ["search?q=", "item/", "cart/checkout/", "img/", "Help/"]
    page = pa.array(ints(0, 1_000_000)).cast(pa.string())
    names = [f"name {n}" for n in range(50_000)]
    return pa.table(
        {
            "a": ints(-1000, 1000, np.int32),
            "b": ints(-1000, 1000, np.int32),
            "c": ints(0, 1000, np.int32),
            "id": ints(0, 1 << 40),
            "x": rng.random(rows) * 100 + 1,
            "y": rng.random(rows) * 100 + 1,
            "z": rng.random(rows) + 0.1,
            "n1": with_nulls(rng, pa.array(ints(0, 10_000)), 0.6),
            "n2": with_nulls(rng, pa.array(ints(0, 10_000)), 0.4),
            "n3": with_nulls(rng, pa.array(ints(0, 10_000)), 0.1),
            "d": pa.array(ints(10_000, 20_000, np.int32), pa.date32()),
            "price": decimals(ints(0, 10_000_000), 12, 2),
            "rate": decimals(ints(0, 3000), 5, 4),
            "kind": pick(rng, ["air", "rail", "road", "sea", "post", "courier", "pickup"], rows),
            "name": with_nulls(rng, pick(rng, names, rows), 0.3),
            "url": pc.binary_join_element_wise(pick(rng, hosts, rows), pick(rng, paths, rows), page, ""),
        }
    )


def groupby(rng: np.random.Generator, rows: int) -> pa.Table:
    """The shape of the h2o.ai db-benchmark group-by table, with K = 100."""

    def ints(top: int) -> np.ndarray:
        return rng.integers(1, top + 1, rows).astype(np.int32)

    few = [f"id{n:03}" for n in range(1, 101)]
    many = [f"id{n:010}" for n in range(1, rows // 100 + 1)]
    return pa.table(
        {
            "id1": pick(rng, few, rows),
            "id2": pick(rng, few, rows),
            "id3": pick(rng, many, rows),
            "id4": ints(100),
            "id5": ints(100),
            "id6": ints(rows // 100),
            "v1": ints(5),
            "v2": ints(15),
            "v3": np.round(rng.random(rows) * 100, 6),
        }
    )


def scatter(rng: np.random.Generator, file: Path) -> None:
    """Shuffles the rows of a TPC-H table, and spreads its keys over 64 bits."""
    table = pq.read_table(file)
    for index, name in enumerate(table.column_names):
        if name.endswith("key"):
            keys = table[name].to_numpy().astype(np.uint64) * np.uint64(ODD_FACTOR)
            table = table.set_column(index, table.field(name).with_type(pa.int64()), [keys.view(np.int64)])
    # Arrow cannot take rows from string views, which are the same as strings in a file.
    types = [
        field.with_type(pa.string()) if field.type == pa.string_view() else field for field in table.schema
    ]
    shuffled = table.cast(pa.schema(types)).take(rng.permutation(len(table)))
    pq.write_table(shuffled, file, row_group_size=1 << 17, store_decimal_as_integer=True, store_schema=False)


def ensure(root: Path, suite: str, scale: float, seed: int, *, scattered: bool = False) -> Path:
    """The folder that holds a suite's tables, which are generated on first use. TPC tables have no seed."""
    is_tpc, scattered = suite in ("tpch", "tpcds"), scattered and suite == "tpch"
    variant = f"-scattered{seed}" if scattered else "" if is_tpc else f"-seed{seed}"
    folder = root / f"{suite}-{scale:g}{variant}"
    if folder.exists():
        return folder
    print(f"generating {folder}", file=sys.stderr)
    root.mkdir(parents=True, exist_ok=True)
    # The folder gets its name only when it is whole, so an interrupted run leaves nothing to reuse.
    with tempfile.TemporaryDirectory(dir=root) as scratch:
        draft = Path(scratch) / suite
        draft.mkdir()
        if is_tpc:
            generator = Path(sys.executable).with_name("tpcgen-cli")
            subprocess.run([generator, suite, "parquet", "-s", f"{scale:g}", "-o", draft], check=True)
            for file in sorted(draft.iterdir()) if scattered else []:
                scatter(np.random.default_rng(seed), file)
        else:
            build = {"expr": expr, "groupby": groupby}[suite]
            table = build(np.random.default_rng(seed), int(scale * ROWS_AT_SCALE_ONE))
            pq.write_table(table, draft / "t.parquet")
        draft.rename(folder)
    return folder


if __name__ == "__main__":
    print(ensure(Path(sys.argv[1]), sys.argv[2], scale=1, seed=1))
