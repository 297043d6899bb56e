"""One function for each command. Each takes its typed flags as keyword arguments."""

import collections
import functools
import json as json_module
import shlex
from collections.abc import Callable, Iterator
from typing import Any

import tfgcnn
from tfgcnn.api.arguments import require_one_source, use_settings, wrong_command
from tfgcnn.api.filtering import require_language_model, rule_of
from tfgcnn.api.generating import seeds_from
from tfgcnn.api.protected import data_files, model_files
from tfgcnn.api.request import Request
from tfgcnn.api.result_columns import target_in
from tfgcnn.api.run import compare_with_changes, export_with_report, find_run, record_of
from tfgcnn.api.serve import serve
from tfgcnn.api.train import fulfil
from tfgcnn.base import tf_setup
from tfgcnn.base.log import counted, cut_note, limit_note, logger, printable
from tfgcnn.base.permissions import ANYONE
from tfgcnn.data.writing.protection import STREAM, refuse_harm
from tfgcnn.inference.targets import OneLabel
from tfgcnn.review.inspect import inspection, usable_rows
from tfgcnn.review.tables import checked_output
from tfgcnn.runs.exports import find_export
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.settings.config import GENERATION, resolve
from tfgcnn.settings.data_flags import DataConfig

from .answering import answer_shards, stream_results, writes_shards
from .drift_report import drift_lines
from .embedding import embed_rows
from .explanations import with_explanations
from .filtering import filter_rows, filter_shards
from .predictions import Results
from .programs import installed, this_program
from .result_formats import SCORES, format_of
from .review_tables import audit_lines, comparison_lines, suggestion_lines
from .streams import show, show_json, show_running
from .tables import inspection_table, metrics_table, summary


def train(json: bool = False, **flags: Any) -> None:
    refuse_harm(STREAM, data_files(flags))
    run = fulfil(request := Request.of(**flags))
    if not request.group.is_chief:
        return
    assert run.metrics is not None
    folder = RunFolder(run.run_dir)
    record = read_record(folder)
    exported, task = record.exported, record.config.choice.task
    assert exported is not None
    where = [
        f"Run:        {run.run_dir}",
        f"Report:     {folder.report}",
        f"SavedModel: {folder.export / str(exported['version'])}",
        "Next:",
        *(f"  {command}" for command in _next_commands(record, shlex.quote(str(run.run_dir)))),
        f"  {installed('tensorboard')} --logdir {shlex.quote(str(folder.tensorboard))}",
    ]
    if json:
        for line in where:
            logger.info(line)
        show_json(run.metrics)
    else:
        unit = "text" if task in ("classify", "encoder") else "token"
        show("\n".join([*summary(run.metrics, unit), *map(printable, where)]))


def _next_commands(record: RunRecord, run_dir: str) -> list[str]:
    program, task, run_flag = this_program(), record.config.choice.task, f"--run_dir={run_dir}"
    sample = r"printf 'some text\tanother\n'" if record.config.pairs else "echo 'some text'"
    if task == "encoder":
        return [
            f"{program} --train_data=FILE.csv --init_from={run_dir}",
            f"{sample} | {program} embed {run_flag}",
        ]
    if task == "lm":
        return [
            f"{program} generate {run_flag} --prompt='some text'",
            f"{sample} | {program} score {run_flag}",
            f"{program} evaluate {run_flag} --test_data=FILE.txt",
        ]
    return [
        f"{sample} | {program} predict {run_flag}",
        f"{program} evaluate {run_flag} --test_data=FILE.csv",
    ]


def pretrain(**flags: Any) -> None:
    train(task="encoder", **flags)


def inspect(rows: bool = False, json: bool = False, **flags: Any) -> None:
    config = resolve(flags)
    refuse_harm(STREAM, data_files(flags))
    if config.data.test_data and (rows or config.choice.task == "lm"):
        what = "--rows" if rows else "--task=lm"
        raise tfgcnn.UserError(
            f"--test_data does not apply to inspect with {what}.", "Leave it out."
        )
    if rows:
        for row in usable_rows(config):
            # Text in any script stays readable, but for what a terminal would obey.
            line = json_module.dumps(row, ensure_ascii=False)
            show(line if printable(line) == line else json_module.dumps(row))
    elif json:
        show_json(inspection(config, "target" not in flags))
    else:
        show("\n".join(inspection_table(inspection(config, "target" not in flags))))


def evaluate(
    run_dir: str | None = None,
    test_data: str | None = None,
    device: str = "auto",
    replicas: int | None = None,
    json: bool = False,
    **flags: Any,
) -> None:
    data_flags = {name: flags[name] for name in DataConfig.options() if name in flags}
    require_one_source(test_data, DataConfig(**data_flags), "--test_data=FILE")
    folder = _find(run_dir, STREAM, {"test_data": test_data, **flags})
    run = tfgcnn.load(folder.path, device=device, replicas=replicas)
    metrics = run.evaluate(test_data, **flags)
    if json:
        show_json(metrics)
    else:
        show("\n".join(metrics_table(metrics)))


def predict(
    run_dir: str | None = None, batch_size: int | None = None, explain: bool = False, **flags: Any
) -> None:
    record, load = _open_for_stream(run_dir, "predict", flags)
    names = "top_k", "threshold", "beam_size", "max_new_tokens"
    given = {name: flags.pop(name, None) for name in names}
    settings = use_settings(record, "predict", explain=explain or None, **given)
    form = format_of(record, settings.get("top_k"), explain)
    if explain:
        form = with_explanations(form, flags.get("output", "-") == "-" and not flags.get("json"))
    seen: collections.Counter[str] = collections.Counter()

    def answer(run: tfgcnn.Run, texts: list[Any]) -> Results:
        results = run.predict(texts, batch_size=batch_size, **settings)
        for result in results:
            seen["all"] += 1
            seen["abstained"] += result.get("label", "") is None
            seen.update(name for name in ("truncated", "hit_limit") if result.get(name))
        return results

    if writes_shards(flags):
        given = {"command": "predict", **settings}
        if target_in(record) is OneLabel:  # No field has the other labels' probabilities.
            settings.setdefault("top_k", 1)
        answer_shards(load(), answer, form, given, **flags)
        return
    name = stream_results(load, record, answer, form, **flags)
    if seen["abstained"]:
        logger.info(
            f"Gave no label to {seen['abstained']:,} of {counted(seen['all'], 'text')}. "
            "--threshold=0 answers them all."
        )
    if seen["truncated"]:
        logger.warning(
            cut_note(name, seen["truncated"], seen["all"], record.config.text.max_length)
        )
    if seen["hit_limit"]:
        limit = settings.get("max_new_tokens") or record.output_limit or 0
        logger.warning(limit_note(seen["hit_limit"], seen["all"], limit))


def embed(run_dir: str | None = None, device: str = "auto", **flags: Any) -> None:
    record, load = _open(_find_for_stream(run_dir, flags), "embed", device)
    embed_rows(load, record, **flags)


def audit(json: bool = False, **flags: Any) -> None:
    refuse_harm(STREAM, data_files(flags))
    results = tfgcnn.audit(**flags)
    lines = _json_lines(results) if json else audit_lines(results, "output" in flags)
    for line in lines:
        show(line)


def suggest(
    run_dir: str | None = None,
    input: str = "-",
    device: str = "auto",
    json: bool = False,
    **flags: Any,
) -> None:
    folder = _find(run_dir, STREAM, {"input": input})
    # The library checks this too, but only after the slow load.
    protected = [*data_files({"input": input}), *model_files(folder.path)]
    checked_output(flags.get("output"), protected, ANYONE, flags.get("overwrite", False))
    _, load = _open(folder, "suggest", device)
    results = load().suggest(input, **flags)
    for line in _json_lines(results) if json else suggestion_lines(results, "output" in flags):
        show(line)


def compare(
    run_dir: str | None = None,
    baseline: str | None = None,
    test_data: str | None = None,
    device: str = "auto",
    json: bool = False,
    **flags: Any,
) -> None:
    if baseline is None or not (test_data or "positive_data_file" in flags):
        raise tfgcnn.UserError(
            "compare needs a baseline and labelled rows.",
            "Give --baseline=RUN and --test_data=FILE.",
        )
    given = {"test_data": test_data, **flags}
    folders = _find(run_dir, STREAM, given), _find(baseline, STREAM, {}, "the baseline's")
    loads = [_open(folder, "compare", device)[1] for folder in folders]
    result, changes = compare_with_changes(loads[0](), loads[1](), test_data, **flags)
    if json:
        show_json(result)
    else:
        show("\n".join(comparison_lines(result, changes, "output" in flags)))


def score(
    run_dir: str | None = None,
    batch_size: int | None = None,
    neural_cache: bool | None = None,
    **flags: Any,
) -> None:
    def answer(run: tfgcnn.Run, texts: list[Any]) -> Results:
        results = run.score(texts, batch_size=batch_size, neural_cache=neural_cache)
        seen.update({name: sum(x.get(name, 0) for x in results) for name in ("tokens", "unknown")})
        return results

    seen: collections.Counter[str] = collections.Counter()
    record, load = _open_for_stream(run_dir, "score", flags)
    if neural_cache is not None:  # A refusal must come before any output is opened.
        answer(load(), [])
    if writes_shards(flags):
        settings = {"command": "score", "neural_cache": neural_cache is not False}
        answer_shards(load(), answer, SCORES, settings, **flags)
    else:
        stream_results(load, record, answer, SCORES, **flags)
    if seen["unknown"]:
        logger.info(
            f"Unknown tokens: {seen['unknown']:,} of {seen['tokens']:,}. They make a line look "
            "likelier than it is, so compare lines by bits_per_byte, the third field."
        )


def filter_texts(run_dir: str | None = None, baseline: str | None = None, **flags: Any) -> None:
    device = flags.get("device", "auto")
    record, load = _open_for_stream(run_dir, "filter", flags)
    limits = {name: flags.pop(name, None) for name in ("keep_labels", "threshold", "keep")}
    rule, load_baseline = rule_of(record, **limits, has_baseline=bool(baseline)), None
    if baseline:
        folder = _find(baseline, flags.get("output", STREAM), {}, "the baseline's")
        other, load_baseline = _open(folder, "filter", device)
        require_language_model(other)
    if writes_shards(flags):
        filter_shards(load(), load_baseline() if load_baseline else None, rule, **flags)
    else:
        filter_rows(load, load_baseline, record, rule, **flags)


def drift(
    run_dir: str | None = None,
    input: str = "-",
    device: str = "auto",
    json: bool = False,
    **data_flags: Any,
) -> None:
    _, load = _open(_find(run_dir, STREAM, {"input": input}), "drift", device)
    result = load().drift(input, **data_flags)
    if json:
        show_json(result)
    else:
        show("\n".join(drift_lines(result)))


def generate(
    run_dir: str | None = None,
    prompt: str = "",
    device: str = "auto",
    json: bool = False,
    samples: int | None = None,
    seed: int = GENERATION["seed"].default,
    **settings: Any,
) -> None:
    _, load = _open(_find(run_dir, STREAM, {}), "generate", device)
    run = load()
    if json:
        outputs = run.generate(prompt, samples=samples or 1, seed=seed, **settings)
        show_json({"output": outputs[0], **({"outputs": outputs} if samples else {})})
        return
    for own in seeds_from(seed, samples or 1):
        show_running(prompt)
        run.generate(prompt, on_text=show_running, seed=own, **settings)
        show("")


def export(
    run_dir: str | None = None, output: str | None = None, json: bool = False, **settings: Any
) -> None:
    run = tfgcnn.load(_find(run_dir, STREAM, settings).path, device="cpu")
    path, report = export_with_report(run, output, **settings)
    if json:
        show_json({"path": str(path), **report})
    else:
        show(printable(str(path)))


def _find(
    run_dir: str | None, output: str, flags: dict[str, Any], whose: str = "the run's"
) -> RunFolder:
    """Finds a model, and refuses an output that would harm it, its data or that of the flags."""
    folder = find_run(run_dir)
    refuse_harm(output, [*data_files(flags), *model_files(folder.path, whose)])
    return folder


def _find_for_stream(run_dir: str | None, flags: dict[str, Any]) -> RunFolder:
    return _find(run_dir, flags.get("output", STREAM), {"input": flags.get("input", STREAM)})


def _open_for_stream(
    run_dir: str | None, command: str, flags: dict[str, Any]
) -> tuple[RunRecord, Callable[[], tfgcnn.Run]]:
    """Takes --device out of the flags."""
    tf_setup.limit_cores(flags.get("workers"))
    return _open(_find_for_stream(run_dir, flags), command, flags.pop("device", "auto"))


def _open(
    folder: RunFolder, command: str, device: str
) -> tuple[RunRecord, Callable[[], tfgcnn.Run]]:
    """Loading is slow, so it is left until the flags are checked. Only an export cannot wait."""
    load = functools.cache(lambda: tfgcnn.load(folder.path, device=device))
    record = record_of(load()) if find_export(folder.path) else read_record(folder.in_use)
    if command not in record.config.task.commands:
        raise wrong_command(record, command)
    return record, load


def _json_lines(results: list[dict[str, Any]]) -> Iterator[str]:
    return (json_module.dumps(result, allow_nan=False) for result in results)


RUNNERS: dict[str, Callable[..., None]] = {
    "train": train,
    "pretrain": pretrain,
    "inspect": inspect,
    "evaluate": evaluate,
    "predict": predict,
    "embed": embed,
    "audit": audit,
    "suggest": suggest,
    "compare": compare,
    "score": score,
    "filter": filter_texts,
    "drift": drift,
    "generate": generate,
    "export": export,
    "serve": serve,
}
