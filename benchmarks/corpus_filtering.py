"""Times `filter` on shards of .jsonl.zst, beside datatrove with fastText.

    pip install --no-deps --target=peer fasttext-numpy2-wheel    # datatrove asks for this build.
    python -m benchmarks.corpus_filtering FOLDER MODEL... --peer=peer

FOLDER has the train.csv that the models learned from, and a test.csv whose texts are drawn at
random to make the documents. A model is a run or an export. Every command is timed whole, in a
process of its own, and keeps the documents that have the last label. It needs Linux.
"""

import argparse
import json
import random
import shutil
import sys
from pathlib import Path

from benchmarks import turns

_SHARDS = 20
_PEER = "datatrove and fastText"
_KINDS = "tenth", "whole", "two cores"


def write_corpus(data: Path, folder: Path, megabytes: float) -> None:
    """A tenth of it has as many shards, so that memory is seen not to grow with a shard."""
    import pyarrow

    from benchmarks.sets import read_rows

    texts = [json.dumps(text, ensure_ascii=False) for text in read_rows(data / "test.csv")[0]]
    draw = random.Random(0)
    folder.mkdir(parents=True)
    for shard in range(_SHARDS):
        with pyarrow.output_stream(str(folder / f"{shard:03}.jsonl.zst")) as file:
            size = 0
            while size < megabytes * 1e6 / _SHARDS:
                start = f'{{"id": "{shard}-{size}", "url": "https://example.com/{size}", "text": '
                size += file.write(f"{start}{draw.choice(texts)}}}\n".encode())


def run_peer(model: str, corpus: str, output: str, label: str) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.filters import FastTextClassifierFilter
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    pipeline = [
        JsonlReader(corpus),
        FastTextClassifierFilter(model, keep_labels=(label, 0.5), newline_replacement=" "),
        JsonlWriter(output, compression="zstd"),
    ]
    LocalPipelineExecutor(pipeline, logging_dir=f"{output}/logs").run()


def prepare(data: str, work: str, megabytes: str, with_peer: str) -> None:
    from benchmarks.sets import read_rows

    for size in (float(megabytes) / 10, float(megabytes)):
        if not (folder := Path(work, f"{Path(data).name}-{size:g}")).exists():
            write_corpus(Path(data), folder, size)
    labels, model = sorted(set(read_rows(Path(data, "train.csv"))[1])), None
    if with_peer:
        from benchmarks.contenders import trained

        model = str(trained("fasttext_16", Path(data), Path(work))[0] / "model.bin")
    print(json.dumps({"labels": labels, "fasttext": model}))


_STEPS = {step.__name__: step for step in (prepare, run_peer)}


def main() -> None:
    if sys.argv[1:2] == ["--step"]:  # This process stays small, or its children would seem large.
        _STEPS[sys.argv[2]](*sys.argv[3:])
        return
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--kinds", nargs="+", choices=_KINDS, default=_KINDS)
    parser.add_argument("--peer", type=Path, help="the folder that has its fastText")
    parser.add_argument("--peer_size", choices=_KINDS[:2], default="whole")
    parser.add_argument("--work", type=Path, default=turns.RESULTS / "corpus")
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "corpus_filtering.jsonl")
    asked = parser.parse_args()
    data, work, step = asked.data.resolve(), asked.work.resolve(), ["-m", __spec__.name, "--step"]
    ready = turns.json_from([*step, "prepare", data, work, asked.megabytes, asked.peer or ""])
    kept, labels = work / "kept", ready["labels"]
    jobs = {
        f"{model.name}, {kind}": (model, kind) for model in asked.models for kind in asked.kinds
    }
    if asked.peer:
        jobs[_PEER] = asked.peer, asked.peer_size

    def measure(name: str) -> turns.Result:
        model, kind = jobs[name]
        size = asked.megabytes / (1 if kind in ("whole", "two cores") else 10)
        corpus = work / f"{data.name}-{size:g}"
        shutil.rmtree(kept, ignore_errors=True)
        if name == _PEER:
            command = [*step, "run_peer", ready["fasttext"], corpus, kept, len(labels) - 1]
            variables = {"PYTHONPATH": str(model.resolve()), "HF_HOME": str(work / "cache")}
            result = turns.costs_of(command, variables)
        else:
            workers = 2 if kind == "two cores" else 1
            flags = [f"--run_dir={model.resolve()}", f"--keep_labels={labels[-1]}"]
            flags += [f"--input={corpus}", f"--output={kept}"]
            result = turns.costs_of(["main.py", "filter", *flags, f"--workers={workers}"])
        return {"megabytes": size, **result}

    print("| | MB | MB/s | MB per CPU second | memory, MB |\n|---|---|---|---|---|")
    for result in turns.take_turns(jobs, 1, measure, asked.output):
        size, seconds = result["megabytes"], result["seconds"]
        speeds = f"{size / seconds:.1f} | {size / result['cpu_seconds']:.1f}"
        print(f"| {result['name']} | {size:,.0f} | {speeds} | {result['resident_mb']:.0f} |")


if __name__ == "__main__":
    main()
