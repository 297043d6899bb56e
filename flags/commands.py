"""One function for each command. Each takes its typed flags as keyword arguments."""

import json as json_module
import shlex
from collections.abc import Callable
from typing import Any

import tfgcnn
from tfgcnn.api.run import find_run, require_one_source
from tfgcnn.config import DataConfig
from tfgcnn.data.unlabelled import open_texts
from tfgcnn.notes import counted, cut_note, logger, printable
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record

from .predictions import open_results
from .programs import installed, this_program
from .streams import show
from .tables import metrics_table, summary


def train(json: bool = False, **flags: Any) -> None:
    run = tfgcnn.train(**flags)
    assert run.metrics is not None
    folder = RunFolder(run.run_dir)
    exported = read_record(folder).exported
    assert exported is not None
    program = this_program()
    run_flag = f"--run_dir={shlex.quote(str(run.run_dir))}"
    where = [
        f"Run:        {run.run_dir}",
        f"SavedModel: {folder.export / str(exported['version'])}",
        "Next:",
        f"  echo 'some text' | {program} predict {run_flag}",
        f"  {program} evaluate {run_flag} --test_data=FILE.csv",
        f"  {installed('tensorboard')} --logdir {shlex.quote(str(folder.tensorboard))}",
    ]
    if json:
        for line in where:
            logger.info(line)
        _print_json(run.metrics)
    else:
        show("\n".join([*summary(run.metrics), *map(printable, where)]))


def evaluate(
    run_dir: str | None = None,
    test_data: str | None = None,
    device: str = "auto",
    replicas: int | None = None,
    batch_size: int | None = None,
    json: bool = False,
    **data_flags: Any,
) -> None:
    require_one_source(test_data, DataConfig(**data_flags))
    run = tfgcnn.load(run_dir, device=device, replicas=replicas)
    metrics = run.evaluate(test_data, batch_size=batch_size, **data_flags)
    if json:
        _print_json(metrics)
    else:
        show("\n".join(metrics_table(metrics)))


def predict(
    run_dir: str | None = None,
    input: str = "-",
    output: str = "-",
    text_column: str | None = None,
    encoding: str | None = None,
    top_k: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    json: bool = False,
) -> None:
    reading = DataConfig(text_column=text_column, encoding=encoding)
    folder = find_run(run_dir)
    config = read_record(folder).config
    texts = cut = 0
    with (
        open_texts(input, reading, config.data) as source,
        open_results(output, source, json, top_k) as write,
    ):
        run = tfgcnn.load(folder.path, device=device)
        for records in source.blocks:
            block = [record.text for record in records]
            results = run.predict(block, top_k=top_k, batch_size=batch_size)
            write(records, results)
            texts += len(results)
            cut += sum(result["truncated"] for result in results)
    if cut:
        logger.warning(cut_note(source.name, cut, texts, config.text.max_length))
    if output != "-":
        logger.info(f"Wrote {counted(texts, 'result')} to {output}.")


def export(run_dir: str | None = None, output: str | None = None, json: bool = False) -> None:
    version = tfgcnn.load(run_dir, device="cpu").export(output)
    if json:
        _print_json({"path": str(version), "version": int(version.name)})
    else:
        show(printable(str(version)))


def _print_json(value: Any) -> None:
    show(json_module.dumps(value, indent=2, allow_nan=False))


RUNNERS: dict[str, Callable[..., None]] = {
    "train": train,
    "evaluate": evaluate,
    "predict": predict,
    "export": export,
}
