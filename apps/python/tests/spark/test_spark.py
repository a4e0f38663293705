"""Against real Spark, in local mode."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from pyspark.sql import SparkSession

import arcweld

os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}

# Of every length in bytes, with both signs and on both sides of each step.
LARGE = "(pow(-1, id)::int * round(pow(2, id div 4 % 126))::decimal(38, 0) - id div 2 % 2)"
VALUES = [
    "id % 2 = 0",
    "(id % 256 - 128)::tinyint",
    "(-id)::smallint",
    "hash(id)",
    "xxhash64(id)",
    "(id / -3)::float",
    "if(id % 5 = 0, 'NaN'::double, id / 7)",
    "date_add('1960-01-01', id::int * 30)",
    "timestamp_micros(xxhash64(id) % 1000000000000000)",
    "timestamp_micros(id)::timestamp_ntz",
    "make_dt_interval(0, 0, -id::int, 0.5)",
    "(hash(id) / 100)::decimal(12, 2)",
    "(xxhash64(id) % 1000000000000000000)::decimal(18, 0)",
    "xxhash64(id)::decimal(19, 0)",
    f"{LARGE}::decimal(38, 0)",
    "left(repeat('aé€', 12), id::int % 36)",
    "substring(unhex(sha(id::string)), 1, id::int % 20)",
]


@pytest.fixture(scope="module")
def spark():
    session = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    yield session
    session.stop()


def unsafe_rows(frame):
    rows = frame._jdf.queryExecution().executedPlan().executeCollect()
    return pa.table({"row": pa.array([bytes(row.getBytes()) for row in rows], pa.binary())})


def with_nulls(spark, copies):
    values = enumerate(VALUES * copies)
    return spark.range(600).selectExpr(
        *(f"if(hash(id, {n}) % 5 = 0, null, {sql}) as c{n}" for n, sql in values)
    )


@pytest.mark.parametrize("copies", [1, 4], ids=["one word of null bits", "two"])
def test_rows_are_sparks_byte_for_byte(spark, copies):
    frame = with_nulls(spark, copies)
    table, rows = frame.toArrow(), unsafe_rows(frame)
    columns = arcweld.Projector(table.schema)
    assert columns.writing_rows().evaluate(table).to_arrow()["row"].to_pylist() == rows["row"].to_pylist()
    # As text, a NaN equals itself.
    assert str(columns.reading_rows().evaluate(rows).to_arrow().to_pylist()) == str(table.to_pylist())


def test_a_fused_pipeline_writes_what_spark_does(spark):
    frame = with_nulls(spark, 1)
    condition, expressions = "c3 > 0 and c0", ["c4 / 2.0::double", "upper(c15)", "c14"]
    pipeline = arcweld.Filter(frame.toArrow().schema, condition).project(expressions)
    written = pipeline.reading_rows().writing_rows().evaluate(unsafe_rows(frame))
    expected = unsafe_rows(frame.where(condition).selectExpr(*expressions))
    assert len(written) > 50 and written.to_arrow()["row"].to_pylist() == expected["row"].to_pylist()


def test_the_example_runs_inside_spark():
    example = Path(__file__).parents[2] / "examples/map_in_arrow.py"
    printed = subprocess.check_output([sys.executable, example], text=True)
    assert int(printed.split()[-1]) == sum(a + a % 7 * (a % 11) + 5 for a in range(1_000_000))
