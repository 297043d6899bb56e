"""Opening one file or pipe as a table, in the format that its bytes and name point to."""

from tfgcnn.data.encodings import file_encoding
from tfgcnn.data.formats import delimited, excel, json_rows, parquet, plain
from tfgcnn.data.lines import TextInput
from tfgcnn.data.opening import is_pipe, open_bytes
from tfgcnn.data.shards import suffix_of
from tfgcnn.data.table import Reading, Table

TABLE_SUFFIXES = {*delimited.SUFFIXES, *json_rows.SUFFIXES, ".xlsx", ".parquet"}


def file_table(path: str, reading: Reading) -> Table:
    if not is_pipe(path):
        with open_bytes(path) as file:
            magic = file.read(5)
        if magic.startswith(b"PK\x03\x04"):
            return excel.read(path, reading)
        if magic == b"PAR1\x15":
            return parquet.read(path)
    return text_table(file_text(path, reading), reading)


def file_text(path: str, reading: Reading) -> TextInput:
    return TextInput(path, file_encoding(path, reading.encoding))


def text_table(text: TextInput, reading: Reading) -> Table:
    if is_running_text(text.name, reading):
        return plain.read_lines(text)
    table = json_rows.read(text, reading) or plain.read_fasttext(text, reading)
    table = table or plain.read_pairs(text, reading)
    return table or delimited.read(text, reading) or plain.read_lines(text)


def is_running_text(name: str, reading: Reading) -> bool:
    return reading.job == "lm" and not reading.typed and suffix_of(name) not in TABLE_SUFFIXES
