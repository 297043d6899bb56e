"""One function for each command. Each takes its typed flags as keyword arguments."""

import json as json_module
import shlex
from collections.abc import Callable
from typing import Any

import tfgcnn
from tfgcnn.api.run import find_run, require_one_source, require_task
from tfgcnn.config import Config, DataConfig
from tfgcnn.data.unlabelled import open_texts
from tfgcnn.notes import counted, cut_note, logger, printable
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record

from .predictions import LABELS, SCORES, open_results
from .programs import installed, this_program
from .streams import show, show_running
from .tables import metrics_table, summary


def train(json: bool = False, **flags: Any) -> None:
    run = tfgcnn.train(**flags)
    assert run.metrics is not None
    folder = RunFolder(run.run_dir)
    record = read_record(folder)
    exported, is_lm = record.exported, record.config.choice.task == "lm"
    assert exported is not None
    program = this_program()
    run_flag = f"--run_dir={shlex.quote(str(run.run_dir))}"
    where = [
        f"Run:        {run.run_dir}",
        f"SavedModel: {folder.export / str(exported['version'])}",
        "Next:",
        *([f"  {program} generate {run_flag} --prompt='some text'"] if is_lm else []),
        f"  echo 'some text' | {program} {'score' if is_lm else 'predict'} {run_flag}",
        f"  {program} evaluate {run_flag} --test_data=FILE.{'txt' if is_lm else 'csv'}",
        f"  {installed('tensorboard')} --logdir {shlex.quote(str(folder.tensorboard))}",
    ]
    if json:
        for line in where:
            logger.info(line)
        _print_json(run.metrics)
    else:
        show(
            "\n".join([*summary(run.metrics, "token" if is_lm else "text"), *map(printable, where)])
        )


def evaluate(
    run_dir: str | None = None,
    test_data: str | None = None,
    device: str = "auto",
    replicas: int | None = None,
    batch_size: int | None = None,
    seq_len: int | None = None,
    json: bool = False,
    **data_flags: Any,
) -> None:
    require_one_source(test_data, DataConfig(**data_flags))
    run = tfgcnn.load(run_dir, device=device, replicas=replicas)
    metrics = run.evaluate(test_data, batch_size=batch_size, seq_len=seq_len, **data_flags)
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
    config = _config(folder, "classify", "predict")
    texts = cut = 0
    with (
        open_texts(input, reading, config.data) as source,
        open_results(output, source, LABELS, json, top_k) as write,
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
    _report_written(texts, output)


def score(
    run_dir: str | None = None,
    input: str = "-",
    output: str = "-",
    text_column: str | None = None,
    encoding: str | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    json: bool = False,
) -> None:
    reading = DataConfig(text_column=text_column, encoding=encoding)
    folder = find_run(run_dir)
    config = _config(folder, "lm", "score")
    line_ends = "\n" if config.text.tokens == "char" else "\r\n"  # A CR is a character too.
    texts = 0
    with (
        open_texts(input, reading, config.data, line_ends) as source,
        open_results(output, source, SCORES, json) as write,
    ):
        run = tfgcnn.load(folder.path, device=device)
        for records in source.blocks:
            write(records, run.score([record.text for record in records], batch_size=batch_size))
            texts += len(records)
    _report_written(texts, output)


def generate(
    run_dir: str | None = None,
    prompt: str = "",
    device: str = "auto",
    json: bool = False,
    **settings: Any,
) -> None:
    folder = find_run(run_dir)
    _config(folder, "lm", "generate")
    run = tfgcnn.load(folder.path, device=device)
    if json:
        _print_json({"prompt": prompt, "output": run.generate(prompt, **settings)})
    else:
        show_running(prompt)
        run.generate(prompt, on_text=show_running, **settings)
        show("")


def export(run_dir: str | None = None, output: str | None = None, json: bool = False) -> None:
    version = tfgcnn.load(run_dir, device="cpu").export(output)
    if json:
        _print_json({"path": str(version), "version": int(version.name)})
    else:
        show(printable(str(version)))


def _config(folder: RunFolder, task: str, command: str) -> Config:
    record = read_record(folder)
    require_task(record, task, command)
    return record.config


def _report_written(results: int, output: str) -> None:
    if output != "-":
        logger.info(f"Wrote {counted(results, 'result')} to {output}.")


def _print_json(value: Any) -> None:
    show(json_module.dumps(value, indent=2, allow_nan=False))


RUNNERS: dict[str, Callable[..., None]] = {
    "train": train,
    "evaluate": evaluate,
    "predict": predict,
    "score": score,
    "generate": generate,
    "export": export,
}
