import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import arcweld

TABLE = pa.table({"a": [6, 8, None, 9], "b": [0, 2, 5, 3], "s": ["x", "yy", "", None]})


def test_a_projector_is_compiled_and_takes_any_table():
    projector = arcweld.Projector(TABLE.schema, ["a + b * 2 as c", "length(s) as n"])
    assert (projector.delegated, pa.schema(projector).names) == ([], ["c", "n"])
    for data in TABLE, TABLE.to_batches()[0]:
        assert projector.evaluate(data).to_arrow().to_pydict() == {
            "c": [6, 12, None, 15],
            "n": [1, 2, 0, None],
        }
    frame = pl.from_arrow(TABLE)
    shouted = arcweld.Projector(frame.schema, "upper(s) as s").evaluate(frame)
    assert shouted.to_polars()["s"].to_list() == ["X", "YY", "", None]


def test_a_filter_guards_its_projection():
    nonzero = arcweld.Filter(TABLE.schema, "b <> 0")
    assert nonzero.delegated == []
    assert nonzero.evaluate(TABLE).to_arrow() == TABLE.slice(1)
    assert nonzero.project("a / b as q").evaluate(TABLE).to_arrow()["q"].to_pylist() == [4, None, 3]
    with pytest.raises(arcweld.ExecutionError, match="zero"):
        arcweld.Projector(TABLE.schema, "a / b").evaluate(TABLE)


def test_row_numbers_count_from_the_start_of_the_table():
    table = pa.table({"x": np.arange(200_000)})
    selected = arcweld.Filter(table.schema, "x % 70000 = 1").select(table)
    assert selected.to_arrow()["row"].to_pylist() == [1, 70_001, 140_001]


def test_rows_go_there_and_back():
    rows = arcweld.Projector(TABLE.schema).writing_rows().evaluate(TABLE)
    assert rows.to_arrow()["row"][0].as_py() == np.array([0, 6, 0, 32 << 32 | 1, ord("x")], "<u8").tobytes()
    assert arcweld.Projector(TABLE.schema).reading_rows().evaluate(rows).to_arrow() == TABLE


def test_mistakes_are_named():
    with pytest.raises(arcweld.SqlError, match="nope"):
        arcweld.Projector(TABLE.schema, "nope + 1")
    with pytest.raises(TypeError, match="schema"):
        arcweld.Filter(TABLE, "true")
    with pytest.raises(arcweld.ExecutionError, match="2 columns"):
        arcweld.Projector(TABLE.schema, "a").evaluate(TABLE.drop_columns("s"))
