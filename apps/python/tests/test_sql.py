import datetime as dt
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arcweld

SALES = {"City": ["Oslo", "Lima", "Oslo", None], "amount": [1, 2, 4, 8]}
TOTALS = "select city, sum(amount * 2) as total from t group by city order by total"
ENDLESS = "select sum(value % 7) from range(1000000000000000)"


def rows(result):
    return [tuple(row.values()) for row in result.to_arrow().to_pylist()]


def compiled_batches(connection):
    return rows(connection.sql("select batches_cranelift from arcweld_counters()"))[0][0]


def categorical(columns):
    return pl.DataFrame(columns, schema_overrides={"City": pl.Categorical})


def sliced(columns):
    return pa.concat_tables([pa.table(columns)] * 2).slice(2, 4)


def streamed(columns):
    return pa.table(columns).to_reader(max_chunksize=1)


@pytest.mark.parametrize(
    "frame", [pa.table, pa.record_batch, sliced, streamed, pl.DataFrame, categorical, pd.DataFrame]
)
def test_frames_run_compiled(frame):
    connection = arcweld.connect(backend="cranelift")
    before = compiled_batches(connection)
    assert rows(connection.sql(TOTALS, t=frame(SALES))) == [("Lima", 4), ("Oslo", 10), (None, 16)]
    assert compiled_batches(connection) > before


def test_results_convert_and_feed_other_statements():
    result = arcweld.sql("select * from t", t=pa.table(SALES))
    assert (result.columns, len(result)) == (["City", "amount"], 4)
    assert result.to_arrow().to_pydict() == SALES
    assert result.to_polars().equals(pl.DataFrame(SALES))
    pd.testing.assert_frame_equal(result.to_pandas(), pd.DataFrame(SALES))
    assert rows(arcweld.sql("select max(amount) from r", r=result)) == [(8,)]
    nothing = arcweld.sql("select * from t", t=pa.table(SALES).slice(0, 0))
    assert (nothing.to_polars().shape, nothing.to_pandas().shape) == ((0, 2), (0, 2))


def test_columns_are_not_copied():
    numbers = np.arange(200_000)
    column = arcweld.sql("select x from t", t=pa.table({"x": numbers})).to_arrow()["x"]
    assert np.array_equal(np.sort(column), numbers)
    assert all(np.shares_memory(chunk.to_numpy(), numbers) for chunk in column.chunks)


def test_results_show_as_tables():
    result = arcweld.sql("select '<b>\n' as \"a&b\", value from range(1000) order by value")
    assert repr(result).splitlines()[:3] == ["a&b    value", "-----  -----", "<b>\\n  0"]
    assert repr(result).endswith("19\n(the first 20 of 1,000 rows)")
    page = result._repr_html_()
    assert "<th>a&amp;b</th>" in page and "<td>&lt;b&gt;\\n</td><td>19</td>" in page
    assert repr(arcweld.connect().sql("create table t (a int)")) == "(0 rows)"


def test_files_are_tables(tmp_path):
    pq.write_table(pa.table(SALES), tmp_path / "sales.parquet")
    (tmp_path / "sales.csv").write_text("Sales\n\nCity;amount\nOslo;1\nLima;2\nOslo;4\n;8\n")
    expected = rows(arcweld.sql(TOTALS, t=pa.table(SALES)))
    assert rows(arcweld.sql(TOTALS, t=tmp_path / "sales.parquet")) == expected
    assert rows(arcweld.sql(TOTALS.replace("from t", f"from '{tmp_path}/*.parquet'"))) == expected
    with pytest.warns(UserWarning, match="below a title"):
        assert rows(arcweld.sql(TOTALS, t=str(tmp_path / "sales.csv"))) == expected
    (tmp_path / "bare.csv").write_text("1|-\n2\n")
    connection = arcweld.connect(
        separator="|", header=False, null="-", types={"column_1": "text"}, pad_rows=True
    )
    assert rows(connection.sql("select * from t", t=tmp_path / "bare.csv")) == [("1", None), ("2", None)]


def test_a_failed_copy_keeps_the_old_file(tmp_path):
    file = tmp_path / "out.csv"
    arcweld.sql(f"copy (select 1 as a) to '{file}'")
    with pytest.raises(arcweld.ExecutionError):
        arcweld.sql(f"copy (select 1 / (value - 50000) from range(60000)) to '{file}'")
    assert (file.read_text(), os.listdir(tmp_path)) == ("a\n1\n", ["out.csv"])


def test_a_statements_tables_hide_the_connections_and_do_not_stay():
    connection = arcweld.connect()
    connection.register("T", pa.table({"x": [0]}))
    connection.register("t", pa.table({"x": [-1]}))

    def own(number):
        return rows(connection.sql("select x from t", t=pa.table({"x": [number]})))[0][0]

    assert list(ThreadPoolExecutor(8).map(own, range(64))) == list(range(64))
    connection.sql("create table kept as select x + $1 as x from u", [1], u=pa.table({"x": [5]}))
    assert rows(connection.sql("select t.x, kept.x as y from t, kept")) == [(-1, 6)]
    connection.unregister("t")
    assert rows(connection.sql("show tables;")) == [("kept", "BASE TABLE")]
    with pytest.raises(arcweld.SqlError, match="no table 't'"):
        connection.unregister("t")


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -(2**63),
        2**64,
        0.1,
        float("-inf"),
        np.int32(7),
        Decimal("-0.050"),
        Decimal("1E+3"),
        Decimal(0),
        "'; drop table t; --",
        b"\0\xff",
        dt.date(1, 2, 3),
        dt.time(1, 2, 3, 4),
        dt.datetime(9999, 1, 2, 3, 4, 5, 6),
        dt.datetime(2024, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=5))),
        pd.Timestamp("2024-01-02 03:04:05.123456789"),
    ],
    ids=repr,
)
def test_a_parameter_comes_back_as_it_went(value):
    assert rows(arcweld.sql("select $1", [value])) == [(value,)]
    assert rows(arcweld.sql("select $it", {"it": value})) == [(value,)]


def test_parameters_mix_with_columns():
    table = pa.table({"x": pa.array([1, 2, 3], pa.int32()), "day": [dt.date(2024, 1, 31)] * 3})
    query = "select x * $1, day + $3 from t where x > $2 order by x limit $4"
    assert rows(arcweld.sql(query, [0.5, 1.5, dt.timedelta(days=-1), 1], t=table)) == [
        (1.0, dt.date(2024, 1, 30))
    ]


@pytest.mark.parametrize(
    ("call", "exception", "words"),
    [
        (lambda: arcweld.sql("selec 1"), arcweld.SqlError, "selec"),
        (lambda: arcweld.sql("select nope from t", t=pa.table(SALES)), arcweld.SqlError, "nope"),
        (lambda: arcweld.sql("select 1" + "+1" * 200_000), arcweld.SqlError, "limit"),
        (lambda: arcweld.sql("select $2", [1]), arcweld.SqlError, r"\$2"),
        (lambda: arcweld.sql("select 1 / value from range(2)"), arcweld.ExecutionError, "zero"),
        (lambda: arcweld.sql("select * from 'no/such.csv'"), arcweld.FileError, "no/such.csv"),
        (lambda: arcweld.sql("select 1", t=[1]), TypeError, "`list`"),
        (lambda: arcweld.sql("select 1", t=pl.Series([1])), TypeError, "not a table"),
        (lambda: arcweld.sql("select 1", pa.table(SALES)), TypeError, "t=frame"),
        (lambda: arcweld.sql("select $1", [{1}]), TypeError, "set"),
        (lambda: arcweld.sql("select $1", [10**38]), ValueError, "38 digits"),
        (lambda: arcweld.connect(backend="fast"), ValueError, "fast"),
        (lambda: arcweld.connect(separator="ab"), ValueError, "one ASCII character"),
        (lambda: arcweld.connect(memory_limit="much"), ValueError, "memory_limit"),
    ],
)
def test_errors_have_types_and_causes(call, exception, words):
    with pytest.raises(exception, match=words):
        call()


def test_the_memory_limit_holds():
    table = pa.table({"x": np.arange(300_000) * 1001})
    with pytest.raises(arcweld.MemoryLimitError):
        arcweld.connect(memory_limit="100KB").sql("select sum(a.x) from t a join t b using (x)", t=table)


@pytest.mark.parametrize(
    "endless",
    [lambda: arcweld.sql(ENDLESS), lambda: arcweld.Program("|x: i64| iterate(x, |n| {n + 2L, n != 1L})")(0)],
)
def test_ctrl_c_from_another_thread_stops_the_work(endless):
    # A shell starts a background job with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer could not run if the GIL were held.
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless()

    def is_idle():
        before = time.process_time()
        time.sleep(0.1)
        return time.process_time() - before < 0.005

    assert any(is_idle() for _ in range(100))
    assert rows(arcweld.sql("select 1")) == [(1,)]


def select_one():
    return rows(arcweld.sql("select 1"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_gets_an_error_and_not_a_hang():
    select_one()
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(arcweld.Error, match="spawn"):
        pool.apply_async(select_one).get(60)
