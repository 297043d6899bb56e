"""Opening one file or pipe as a table, in the format that its bytes and name point to."""

from tfgcnn.data.encodings import file_encoding
from tfgcnn.data.formats import delimited, excel, json_rows, parquet, plain
from tfgcnn.data.lines import TextInput
from tfgcnn.data.opening import is_pipe, open_bytes
from tfgcnn.data.shards import suffix_of
from tfgcnn.data.table import ReadOptions, Table

TABLE_SUFFIXES = {*delimited.SUFFIXES, *json_rows.SUFFIXES, ".xlsx", ".parquet"}


def file_table(path: str, options: ReadOptions) -> Table:
    if not is_pipe(path):
        with open_bytes(path) as file:
            magic = file.read(5)
        if magic.startswith(b"PK\x03\x04"):
            return excel.read(path, options)
        if magic == b"PAR1\x15":
            return parquet.read(path)
    return text_table(file_text(path, options), options)


def file_text(path: str, options: ReadOptions) -> TextInput:
    return TextInput(path, file_encoding(path, options.encoding))


def text_table(text: TextInput, options: ReadOptions) -> Table:
    if is_running_text(text.name, options):
        return plain.read_lines(text)
    table = json_rows.read(text, options) or plain.read_fasttext(text, options)
    table = table or plain.read_pairs(text, options)
    return table or delimited.read(text, options) or plain.read_lines(text)


def is_running_text(name: str, options: ReadOptions) -> bool:
    return (
        options.target_type == "none"
        and not options.typed
        and suffix_of(name) not in TABLE_SUFFIXES
    )
