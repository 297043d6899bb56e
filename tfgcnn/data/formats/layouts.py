"""From a data flag's path to its tables: one file, shards, a file or folder a class, or TFDS."""

import collections
import dataclasses
import os
import re
import urllib.parse
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, listed, logger
from tfgcnn.data.columns.profile import NAMES, Profile, folded
from tfgcnn.data.formats import plain, rasa, tfds
from tfgcnn.data.formats.exports import dialogflow
from tfgcnn.data.formats.readers import file_table, has_table_suffix
from tfgcnn.data.formats.table import Cells, ReadOptions, Table, first_rows, with_cells
from tfgcnn.data.input import limits
from tfgcnn.data.input.file_names import without_compression_suffix
from tfgcnn.data.input.lines import TextInput
from tfgcnn.data.input.shards import check_one_split, leave_out, shard_names, words_of

_UNLABELLED = re.compile(r"(unsup|unsupervised|unlabell?ed)(\.\w+)*", re.IGNORECASE)
# Words in the names of files that go line for line.
_LABELS = {"label", "labels", "y", "targets", "classes", "tags"}
_TEXTS = {"text", "texts", "x", "data", "sentences", "in", "seq", "txt"}


def tables_at(path: str, options: ReadOptions) -> list[Table]:
    if tfds.is_tfds(path):
        return [tfds.read(path, options.data_dir, options.target_type)]
    names = shard_names(path)
    if names == [path]:
        return [file_table(path, options)]
    if any(map(dialogflow.intent_of, names)):
        others = {name for name in names if not dialogflow.intent_of(name)}
        names = leave_out(path, names, others, "no Dialogflow phrases")
        return [file_table(name, options) for name in names]
    is_folder = Path(path).is_dir()
    root = path if is_folder else os.path.commonpath([Path(name).parent for name in names])
    parts = {name: Path(name).relative_to(root).parts for name in names}
    if "label" in options.roles:
        unlabelled = {name for name in names if _UNLABELLED.fullmatch(parts[name][0])}
        if len(unlabelled) < len(names):
            names = leave_out(path, names, unlabelled, "not a class")
        check_one_split(path, names)
        if paired := _line_for_line(path, names, options):
            return paired
    if any(rasa.has_examples(name, options) for name in names):
        stories = {name for name in names if not rasa.has_examples(name, options)}
        names = leave_out(path, names, set(filter(rasa.is_yaml, stories)), "no Rasa examples")
    parts = {name: parts[name] for name in names}
    # A text file is a shard only if it is plainly a table, as `predict` would see it.
    sniffing = dataclasses.replace(options, roles=("text",))
    nested = [name for name in names if len(parts[name]) > 1]
    by_folder = nested and not any(map(has_table_suffix, nested))
    if by_folder and options.target_type != "none" and _is_prose(nested[0], sniffing):
        return [_folder_a_class(path, parts, options)]
    if empty := [name for name in names if Path(name).is_file() and not Path(name).stat().st_size]:
        logger.info(f"{path}: left out {counted(len(empty), 'empty file')} ({listed(empty, 3)}).")
        names = [name for name in names if name not in empty] or names

    def opened(name: str, how: ReadOptions) -> Table:
        return _with_partitions(file_table(name, how), parts[name][:-1])

    tables = [opened(name, sniffing) for name in names]
    if "label" not in options.roles:
        return [opened(name, options) for name in names] if "pair" in options.roles else tables
    bare = [table for table in tables if _has_only_texts(table) and next(table.rows(), None)]
    if bare and options.target_type == "sequence":
        raise UserError(
            f"{path}: {bare[0].name} has only texts.",
            f"Give tables with source and target columns, or two files as {arg('source_file')} "
            f"and {arg('target_file')}.",
        )
    if not bare:
        return [opened(one.name, options) for one in tables if not _has_only_texts(one)] or tables
    if full := [table for table in tables if not _has_only_texts(table)]:
        raise UserError(
            f"{path}: {full[0].name} is a table with columns, but {bare[0].name} has only texts.",
            "Give a glob that matches one kind, such as 'FOLDER/*.csv'.",
        )
    return [
        _with_label(table, label)
        for table, label in zip(
            tables, _classes(path, [parts[name] for name in names]), strict=True
        )
    ]


def files_a_class(paths: Mapping[str, str], options: ReadOptions) -> list[Table]:
    """Each line of a label's file is a text."""
    return [
        _with_label(plain.read_lines(TextInput(path, options.encoding)), label)
        for label, path in paths.items()
    ]


def side_by_side(sides: Sequence[Table], given: Mapping[str, str], kind: str) -> Table:
    """Line n of one file belongs to line n of the other."""
    sizes = [sum(1 for _ in side.rows()) for side in sides]
    if sizes[0] != sizes[1]:
        raise UserError(
            f"{sides[0].name} has {counted(sizes[0], 'line')}, but {sides[1].name} has "
            f"{sizes[1]:,}.",
            "Each line needs its partner: look for a missing or blank line, or a line break "
            "inside a text.",
        )

    def rows() -> Iterator[Cells]:
        for (number, first), (_, second) in zip(*(side.rows() for side in sides), strict=False):
            yield number, first + second

    name = " and ".join(side.name for side in sides)
    encoding = ", ".join(dict.fromkeys(side.encoding or "" for side in sides))
    return Table(name, kind, encoding, [*given.values()], [], rows, given=given)


def _line_for_line(path: str, names: list[str], options: ReadOptions) -> list[Table]:
    """Pairs each file of labels, such as train_labels.txt, with its file of texts."""
    words = {name: words_of(Path(name).name) for name in names}
    if len({Path(name).parent for name in names}) > 1 or options.target_type == "sequence":
        return []
    marked = [name for name in names if words[name] & _LABELS] or _labels_of_two(names, options)
    others = [name for name in names if name not in marked]

    def side(name: str) -> Table:
        if has_table_suffix(name):
            return file_table(name, dataclasses.replace(options, roles=("text",), typed={}))
        return plain.read_lines(TextInput(name, options.encoding))

    tables, used = [], set()
    for name in marked if others else []:
        labels = side(name)
        first = [cells for _, cells in first_rows(labels.rows())]
        if len(labels.header) > 1 or Profile(first, 0).wordy:
            continue
        rest = words[name] - _LABELS - _TEXTS
        found = [other for other in others if words[other] - _TEXTS == rest] or others
        if len(found) > 1:
            raise UserError(
                f"{path}: {name} seems to hold labels, but it is not clear which file has their "
                f"texts ({listed(found, 3)}).",
                "Give a glob or folder with just those two files.",
            )
        if len((texts := side(found[0])).header) == 1:
            given = {"text": "text", "label": "label"}
            tables.append(side_by_side([texts, labels], given, "line for line"))
            used |= {name, *found}
    if tables:
        leave_out(path, names, set(names) - used, "no labels line for line")
    return tables


def _labels_of_two(names: list[str], options: ReadOptions) -> list[str]:
    """Of two text files with as many lines, the one that has labels where the other has texts."""
    if len(names) != 2 or any(map(has_table_suffix, names)):
        return []
    sides = [plain.read_lines(TextInput(name, options.encoding)) for name in names]
    profiles = [Profile([cells for _, cells in first_rows(side.rows())], 0) for side in sides]
    found = [name for name, one in zip(names, profiles, strict=True) if one.repeats]
    if not (found and any(one.wordy for one in profiles)):
        return []
    return found if len({sum(1 for _ in side.rows()) for side in sides}) == 1 else []


def _with_partitions(table: Table, folders: Sequence[str]) -> Table:
    """Spark and pyarrow keep a partition's column in a folder's name, such as `label=pos`."""
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    added = {name: urllib.parse.unquote(value) for name, value in pairs if name not in table.header}
    values = ["" if value == "__HIVE_DEFAULT_PARTITION__" else value for value in added.values()]
    if not added:
        return table
    return with_cells(table, [*table.header, *added], lambda cells: [*cells, *values])


def _is_prose(name: str, options: ReadOptions) -> bool:
    try:
        table = file_table(name, dataclasses.replace(options, typed={}))
    except UserError:
        return True
    return table.format == "lines" or (not table.named and len(table.sample) < 10)


def _has_only_texts(table: Table) -> bool:
    return len(table.header) == 1 and folded(table.header[0]) not in NAMES["label"]


def _classes(path: str, paths: list[tuple[str, ...]]) -> list[str]:
    """A file's folder; or its name without the suffix; or the suffix, as in reviews.pos."""
    if all(len(parts) > 1 for parts in paths):
        return [parts[0] for parts in paths]
    names = [parts[-1] for parts in paths]
    files = [Path(without_compression_suffix(name)) for name in names]
    stems = [file.stem for file in files]
    classes = (
        stems
        if len(set(stems)) > 1 or len(files) == 1
        else [file.suffix[1:] or file.stem for file in files]
    )
    if len(classes) > 1 and all(
        re.fullmatch(r"\D*0\d{2,}.*|(part|shard)\W?\d+", c) for c in classes
    ):
        raise UserError(
            f"{path} has shards of texts with no labels ({listed(classes, 3)}).",
            "Add a column of labels, or name each file after its class.",
        )
    return classes


def _with_label(table: Table, label: str) -> Table:
    def rows() -> Iterator[Cells]:
        return ((number, [*cells, label]) for number, cells in table.rows())

    return _labelled(table.name, "file per class", table.encoding, ["text", "label"], rows)


def _labelled(
    name: str,
    kind: str,
    encoding: str | None,
    header: list[str],
    rows: Callable[[], Iterator[Cells]],
) -> Table:
    return Table(name, kind, encoding, header, [], rows, given={"text": "text", "label": "label"})


def _folder_a_class(path: str, parts: Mapping[str, tuple[str, ...]], options: ReadOptions) -> Table:
    """Each file is one text. Its row number is its place among the sorted paths."""
    texts = [TextInput(name, options.encoding) for name, steps in parts.items() if len(steps) > 1]

    def rows() -> Iterator[Cells]:
        for number, text in enumerate(texts, 1):
            content = ""
            for block in text.blocks():
                if len(content := content + block) > limits.FIELD_CHARACTERS:
                    raise UserError(
                        f"{text.name} has over {limits.FIELD_CHARACTERS:,} characters, but each "
                        "file in a class's folder is one text.",
                        "Cut or split it.",
                    )
            yield number, [text.name, content.rstrip("\r\n"), parts[text.name][0]]

    encodings = collections.Counter(text.encoding for text in texts)
    encoding = ", ".join(name for name, _ in encodings.most_common())
    table = _labelled(path, "folder per class", encoding, ["file", "text", "label"], rows)
    if loose := [steps[0] for steps in parts.values() if len(steps) == 1]:
        note = f"Left out {counted(len(loose), 'file')} in no class's folder ({listed(loose, 3)})."
        return dataclasses.replace(table, notes=(note,))
    return table
