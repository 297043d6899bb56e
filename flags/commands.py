"""One function for each command. Each takes its typed flags as keyword arguments."""

import collections
import json as json_module
import shlex
from collections.abc import Callable
from typing import Any

import tfgcnn
from tfgcnn.api.inspect import findings, usable_rows
from tfgcnn.api.run import find_run, require_one_source, require_task
from tfgcnn.config import DataConfig, resolve
from tfgcnn.notes import counted, cut_note, logger, printable
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord, read_record

from .predictions import LABELS, SCORES, Results
from .programs import installed, this_program
from .streaming import stream_results
from .streams import show, show_running
from .tables import findings_table, metrics_table, summary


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


def inspect(rows: bool = False, json: bool = False, **flags: Any) -> None:
    config = resolve(flags)
    if config.data.test_data and (rows or config.choice.task == "lm"):
        what = "--rows" if rows else "--task=lm"
        raise tfgcnn.UserError(f"--test_data does not apply to inspect with {what}. Leave it out.")
    if rows:
        for row in usable_rows(config):
            # Text in any script stays readable, but for what a terminal would obey.
            line = json_module.dumps(row, ensure_ascii=False)
            show(line if printable(line) == line else json_module.dumps(row))
    elif json:
        _print_json(findings(config))
    else:
        show("\n".join(findings_table(findings(config))))


def evaluate(
    run_dir: str | None = None,
    test_data: str | None = None,
    device: str = "auto",
    replicas: int | None = None,
    batch_size: int | None = None,
    json: bool = False,
    seq_len: int | None = None,
    threshold: float | None = None,
    **data_flags: Any,
) -> None:
    require_one_source(test_data, DataConfig(**data_flags))
    run = tfgcnn.load(run_dir, device=device, replicas=replicas)
    metrics = run.evaluate(
        test_data, batch_size=batch_size, seq_len=seq_len, threshold=threshold, **data_flags
    )
    if json:
        _print_json(metrics)
    else:
        show("\n".join(metrics_table(metrics)))


def predict(
    run_dir: str | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
    batch_size: int | None = None,
    **flags: Any,
) -> None:
    folder = find_run(run_dir)
    record = _record(folder, "classify", "predict")
    cuts: collections.Counter[bool] = collections.Counter()
    abstentions: collections.Counter[bool] = collections.Counter()

    def answer(run: tfgcnn.Run, texts: list[str]) -> Results:
        results = run.predict(texts, top_k=top_k, threshold=threshold, batch_size=batch_size)
        cuts.update(result["truncated"] for result in results)
        abstentions.update(result["label"] is None for result in results)
        return results

    name = stream_results(folder, record, answer, LABELS, top_k, **flags)
    if abstentions[True]:
        logger.info(
            f"Gave no label to {abstentions[True]:,} of {counted(abstentions.total(), 'text')} "
            "(--threshold)."
        )
    if cuts[True]:
        logger.warning(cut_note(name, cuts[True], cuts.total(), record.config.text.max_length))


def score(run_dir: str | None = None, batch_size: int | None = None, **flags: Any) -> None:
    def answer(run: tfgcnn.Run, texts: list[str]) -> Results:
        return run.score(texts, batch_size=batch_size)

    folder = find_run(run_dir)
    stream_results(folder, _record(folder, "lm", "score"), answer, SCORES, None, **flags)


def generate(
    run_dir: str | None = None,
    prompt: str = "",
    device: str = "auto",
    json: bool = False,
    **settings: Any,
) -> None:
    folder = find_run(run_dir)
    _record(folder, "lm", "generate")
    run = tfgcnn.load(folder.path, device=device)
    if json:
        _print_json({"prompt": prompt, "output": run.generate(prompt, **settings)})
    else:
        show_running(prompt)
        run.generate(prompt, on_text=show_running, **settings)
        show("")


def export(
    run_dir: str | None = None,
    output: str | None = None,
    threshold: float | None = None,
    json: bool = False,
) -> None:
    version = tfgcnn.load(run_dir, device="cpu").export(output, threshold=threshold)
    if json:
        _print_json({"path": str(version), "version": int(version.name)})
    else:
        show(printable(str(version)))


def _record(folder: RunFolder, task: str, command: str) -> RunRecord:
    record = read_record(folder)
    require_task(record, task, command)
    return record


def _print_json(value: Any) -> None:
    show(json_module.dumps(value, indent=2, allow_nan=False))


RUNNERS: dict[str, Callable[..., None]] = {
    "train": train,
    "inspect": inspect,
    "evaluate": evaluate,
    "predict": predict,
    "score": score,
    "generate": generate,
    "export": export,
}
