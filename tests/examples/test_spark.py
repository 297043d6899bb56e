import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.examples.callers import EXAMPLES, call

pytestmark = pytest.mark.slow

# Starting a cluster is most of the cost, so one program scores with every model.
DRIVER = """
import json, runpy, sys, time
from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
for _ in range(600):
    if len(spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) == 3:
        break  # The driver and both executors.
    time.sleep(0.1)
script, *others, last = sys.argv[1:]
score = runpy.run_path(script)
for arguments in map(json.loads, others):
    model, data, output, *columns = arguments
    rows = spark.read.parquet(data)
    score["with_predictions"](rows, score["Path"](model), columns).write.parquet(output)
sys.argv[1:] = json.loads(last)
score["main"]()
"""


def write_rows(folder, rows, columns):
    """The last three rows lack a text, and have a file to themselves."""
    rows = [[row] if isinstance(row, str) else row for row in rows]
    half = [["great", None], [None, "great"]] if len(columns) == 2 else [[None], [None]]
    rows = [*rows, *half, [None] * len(columns)]
    texts = {name: pa.array([row[i] for row in rows]) for i, name in enumerate(columns)}
    table = pa.table({"id": range(len(rows)), **texts})
    Path(folder).mkdir()
    for number, part in enumerate([table[:50], table[50:-3], table[-3:]]):
        pq.write_table(part, f"{folder}/{number}.parquet")
    return table


def test_two_executors_give_the_runs_answers_and_keep_null_texts(spark_environment, case):
    columns = {"multi_label": ["a"], "number": ["a"], "pairs": ["a", "b"], "label": ["text"]}
    tables = {kind: write_rows(kind, case(kind).rows, own) for kind, own in columns.items()}
    jobs = [
        [str(case(kind).path), *(str(Path(name).absolute()) for name in (kind, f"{kind}_out"))]
        + (own if kind != "label" else [])
        for kind, own in columns.items()
    ]
    Path("driver.py").write_text(DRIVER)
    Path("events").mkdir()
    settings = {
        "ui.enabled": "false",
        "driver.host": "127.0.0.1",
        "eventLog.enabled": "true",
        "eventLog.compress": "false",
        "eventLog.dir": Path("events").absolute(),
        "sql.files.minPartitionNum": 3,
    }
    variables = {
        "PATH": f"{spark_environment / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # They start sooner.
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "SPARK_SCALA_VERSION": "2.13",  # Or a local cluster looks for a build from source.
    }
    call(
        spark_environment / "bin/spark-submit",
        "--master=local-cluster[2,1,1024]",
        *(f"--conf=spark.{name}={value}" for name, value in settings.items()),
        *("driver.py", EXAMPLES / "spark/score.py", *map(json.dumps, jobs)),
        env={**os.environ, **variables},
        timeout=600,
    )
    for kind, table in tables.items():
        scored = pq.read_table(f"{kind}_out").sort_by("id")
        assert scored.drop_columns("prediction").to_pylist() == table.to_pylist()
        results = scored["prediction"].to_pylist(maps_as_pydicts="strict")
        case(kind).check(results[:-3])
        assert results[-3:] == [None] * 3
    lines = [x for log in Path("events").glob("*/events_*") for x in log.read_text().splitlines()]
    tasks = [event for event in map(json.loads, lines) if event.get("Task Type")]
    writers = [task for task in tasks if task["Task Metrics"]["Output Metrics"]["Records Written"]]
    assert {task["Task Info"]["Executor ID"] for task in writers} == {"0", "1"}
