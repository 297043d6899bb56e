"""What a run's event files hold. test_tensorboard.py asks a real TensorBoard."""

from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from tests.helpers import fit_tiny


def values_of(tag):
    """The steps and values under a tag, file by file."""
    paths = sorted(
        Path("run/tensorboard").rglob("events*"), key=lambda path: path.stat().st_mtime_ns
    )
    assert {path.parent.name for path in paths} == {"tensorboard"}
    events = (event for path in paths for event in EventFileLoader(str(path)).Load())
    return [(x.step, value) for x in events for value in x.summary.value if value.tag == tag]


def test_the_refit_continues_the_curves_and_gives_way_when_the_run_trains_on():
    fits = fit_tiny("run", refit=True)
    more = fits.second.trainer.state.step
    assert [step for step, _ in values_of("train/loss")] == [9, 18, 18 + more]
    assert len(values_of("_hparams_/session_start_info")) == 1
    [(_, summary)] = values_of("model")
    text = summary.tensor.string_val[0].decode()
    assert "(GatedCNN)" in text and "(None, None, 8)" in text and "Trainable params" in text
    fits = fit_tiny("run", refit=True, resume=True, epochs=3)
    more = fits.second.trainer.state.step
    assert [step for step, _ in values_of("train/loss")] == [9, 18, 25, 27, 27 + more]
