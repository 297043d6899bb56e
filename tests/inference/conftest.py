import pytest


@pytest.fixture(scope="session")
def onnx_of(shared):
    """Gives the one shared .onnx file of a shared run. Tests must not change it."""
    return lambda run: shared(
        f"{run.run_dir.name}-inference.onnx", lambda path: run.export(path, format="onnx")
    )


@pytest.fixture
def onnx_path(onnx_of, run):
    return onnx_of(run)
