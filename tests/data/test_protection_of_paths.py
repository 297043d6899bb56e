"""An output is known by the file that it will be, and a run's files are not taken for data."""

from pathlib import Path

import pytest

from tests.helpers import make_rows, scanned, write_csv
from tfgcnn.base.errors import UserError
from tfgcnn.data.writing.protection import Protected, refuse_existing, refuse_harm


@pytest.mark.parametrize("output", ["new/../a.csv", "a.csv/", "a.csv/.", "link.csv"])
def test_no_spelling_of_a_path_hides_its_file(output):
    Path("a.csv").write_text("typed labels")
    Path("link.csv").symlink_to("new/../a.csv")
    with pytest.raises(UserError, match="is the input itself"):
        refuse_harm(output, [Protected("a.csv", "the input")])
    with pytest.raises(UserError, match="already exists"):
        refuse_existing(output)


@pytest.mark.parametrize("path", ["data", "data/**/*.csv", "data/runs/first/*.csv"])
def test_a_run_among_its_data_adds_no_rows(path):
    (run := Path("data/runs/first")).mkdir(parents=True)
    (run / "checkpoints").mkdir()
    for name in ("run.json", "vocabulary.json", "checkpoints/best.npz"):
        (run / name).write_text("{}")
    for table in (Path("data/a.csv"), run / "out_of_fold.csv"):
        write_csv(table, make_rows(30))
    assert scanned(path).size == 30
