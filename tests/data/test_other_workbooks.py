"""Excel 97 (.xls) and OpenDocument (.ods) workbooks."""

import struct
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

from tests.helpers import REVIEWS, read_pairs, scanned
from tfgcnn import UserError
from tfgcnn.data.input import limits

ROWS = [("text", "label"), *REVIEWS]
OFFICE = "urn:oasis:names:tc:opendocument:xmlns"


def ods(rows, more=""):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f"<table:table-row>{''.join(cell.format(escape(x)) for x in row)}</table:table-row>"
        for row in rows
    )
    spaces = " ".join(f'xmlns:{name}="{OFFICE}:{name}:1.0"' for name in ("office", "table", "text"))
    with zipfile.ZipFile("a.ods", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}{more}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return "a.ods"


def xls(rows):
    """One sheet of shared strings, as BIFF8 records in a compound file of 512-byte sectors."""

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def begin(kind):
        return record(0x809, struct.pack("<HH12x", 0x600, kind))

    def entry(name, kind, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3i36xiQ", name, len(name), kind, 1, -1, -1, child, start, size)

    strings = list(dict.fromkeys(cell for row in rows for cell in row))
    shared = b"".join(struct.pack("<HB", len(x), 1) + x.encode("utf-16-le") for x in strings)
    end = record(0xFC, struct.pack("<II", len(strings), len(strings)) + shared) + record(0xA)
    book = begin(5) + record(0x85, struct.pack("<IxxBx4s", 36 + len(end), 4, b"Data")) + end
    cells = b"".join(
        record(0xFD, struct.pack("<HHHI", y, x, 0, strings.index(cell)))
        for y, row in enumerate(rows)
        for x, cell in enumerate(row)
    )
    sectors = 100
    stream = (book + begin(0x10) + cells + record(0xA)).ljust(512 * sectors, b"\0")
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9i", 0x3E, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, -2, 0, -2, 0, 0
    )
    chains = struct.pack(f"<{sectors + 2}i", -3, -2, *range(3, sectors + 2), -2)
    folder = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, len(stream))
    parts = header.ljust(512, b"\xff"), chains.ljust(512, b"\xff"), folder.ljust(512, b"\0"), stream
    Path("a.xls").write_bytes(b"".join(parts))
    return "a.xls"


def repeated(content):
    return (
        '<table:table-row table:number-rows-repeated="99999"><table:table-cell '
        f'table:number-columns-repeated="999" {content}/></table:table-row>'
    )


@pytest.mark.parametrize("write", [xls, ods])
def test_rows_are_read_under_a_title_and_keep_their_numbers(write):
    path = write([("Reviews",), ("",), *ROWS, ("no label",)])
    assert read_pairs(path) == REVIEWS
    assert scanned(path).detected.format == Path(path).suffix[1:]
    assert f"no label (row {len(ROWS) + 3})" in " ".join(scanned(path).warnings)
    with pytest.raises(UserError, match=f"^{path} is a cut-off or damaged Excel file"):
        read_pairs(path, Path(path).read_bytes()[:600])


def test_empty_cells_to_the_sheets_end_cost_nothing():
    assert read_pairs(ods(ROWS, repeated(""))) == REVIEWS


def test_repeats_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "UNPACKED_RATIO", 20)
    numbers = repeated('office:value-type="float" office:value="1"')
    for path in (xls([("word " * 600, "a")] * 1000), ods(ROWS, numbers)):
        with pytest.raises(UserError, match=f"^{path} unpacks to over"):
            read_pairs(path)
