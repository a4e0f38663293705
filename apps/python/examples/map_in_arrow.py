"""Runs an arcweld projection inside Spark. Each worker needs the `arcweld` package."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

import arcweld


def project(frame: DataFrame, expressions: list[str], schema: str) -> DataFrame:
    """The expressions on each row of `frame`, as columns of the Spark types in `schema`."""

    def on_worker(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        projector = None
        for batch in batches:
            projector = projector or arcweld.Projector(batch.schema, expressions)
            yield from projector.evaluate(batch).to_arrow().to_batches()

    return frame.mapInArrow(on_worker, schema)


if __name__ == "__main__":
    spark = SparkSession.builder.master("local[2]").getOrCreate()
    numbers = spark.range(1_000_000).selectExpr("id AS a", "id % 7 AS b", "id % 11 AS c")
    totals = project(numbers, ["a + b * c + 5 AS total"], "total long")
    print(totals.groupBy().sum("total").collect()[0][0])
