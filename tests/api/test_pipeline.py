import logging
import sys
from pathlib import Path

import pytest

import tfgcnn
from tests.helpers import make_rows, tiny
from tfgcnn.api import pipeline
from tfgcnn.api.driver import preparing, reading
from tfgcnn.api.request import Request
from tfgcnn.base.log import logger


def test_each_stage_writes_its_own_files_and_a_resume_does_the_rest():
    def written():
        return {path.name for path in Path("run").glob("*")} - {".lock"}

    with reading(Request.of("run", train_data=make_rows(), **tiny(max_steps=2))) as data:
        assert written() == {".flags.json"}
        with preparing(data) as prepared:
            assert (first := written()) == {"run.json", "vocabulary.json", "features.npz"}
            calibrated = pipeline.calibrate(data, pipeline.fit(data.plan, prepared))
            assert written() - first == {"checkpoints", "tensorboard"}
            pipeline.export(data.folder, calibrated)
            assert written() - first == {"checkpoints", "tensorboard", "export"}
    assert tfgcnn.train(make_rows(), run_dir="run", resume=True).metrics["train"]["steps"] == 2


def test_notes_reach_the_applications_handlers_and_show_once(caplog, capsys, monkeypatch):
    logger.info("A \x1b[2J%s.", "note")
    assert caplog.messages == [r"A \x1b[2Jnote."]
    assert capsys.readouterr().err == "A \\x1b[2Jnote.\n"
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(sys.stderr)])
    logger.info("Another.")
    assert capsys.readouterr().err == "Another.\n"


def test_an_export_does_not_configure_the_applications_logging(run, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    run.export("models")
    assert not logging.root.handlers


def test_an_unknown_export_format_is_refused(run):
    with pytest.raises(tfgcnn.UserError, match=r"format=gguf is not valid\. Give one of saved_m"):
        run.export("models", format="gguf")
