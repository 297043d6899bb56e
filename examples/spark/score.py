"""Adds a classifier's `prediction` to every row of a Parquet data set, on Spark.

    spark-submit score.py model.onnx reviews.parquet scored.parquet --columns text

A row whose text is null is kept, and its prediction is null. If a model needs onnxruntime,
tfgcnn_lite sets ORT_DISABLE_TELEMETRY=1 first, on the driver and in each executor's Python.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import tfgcnn_lite
from pyspark import SparkFiles
from pyspark.sql import DataFrame, SparkSession, functions

SQL_TYPES = {
    "label": "string",
    "labels": "array<string>",
    "probability": "double",
    "probabilities": "map<string, double>",
    "value": "double",
    "truncated": "boolean",
}


def with_predictions(rows: DataFrame, path: Path, columns: Sequence[str]) -> DataFrame:
    """`columns` names the text's column, or the two of a pair."""
    pairs = len(columns) > 1
    # The fields depend on the model's target. A bad file fails here, before any task starts.
    fields = list(tfgcnn_lite.load(path).predict([[""] * len(columns) if pairs else ""])[0])
    rows.sparkSession.sparkContext.addFile(str(path))

    @functions.pandas_udf(", ".join(f"{name} {SQL_TYPES[name]}" for name in fields))
    def predict(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        # Once a task, and on one thread, because Spark already runs a task on each core.
        model = tfgcnn_lite.load(SparkFiles.get(path.name), threads=1)
        for batch in batches:
            texts = batch.to_numpy() if pairs else batch.iloc[:, 0]
            yield pd.DataFrame(model.predict(texts.tolist()), columns=fields)

    # Spark calls a UDF on every row, even under `when`, so the model gets "" in place of a null.
    texts = [rows[name].cast("string") for name in columns]
    filled = functions.struct(*(functions.coalesce(text, functions.lit("")) for text in texts))
    has_text = texts[0].isNotNull() & texts[-1].isNotNull()
    return rows.withColumn("prediction", functions.when(has_text, predict(filled)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", type=Path, help="an .onnx file on the driver")
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--columns", nargs="+", default=["text"], help="two for a pair")
    asked = parser.parse_args()
    with SparkSession.builder.appName("tfgcnn").getOrCreate() as spark:
        rows = spark.read.parquet(asked.input)
        with_predictions(rows, asked.model, asked.columns).write.parquet(asked.output)


if __name__ == "__main__":
    try:
        main()
    except tfgcnn_lite.UserError as error:
        sys.exit(str(error))
