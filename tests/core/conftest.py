import pytest

from core import build
from tfgcnn.inference.core import extension


@pytest.fixture(autouse=True)
def built_core(monkeypatch):
    """With a compiler, a missing core is a failure."""
    monkeypatch.delenv("TFGCNN_CORE", raising=False)
    if not (extension() or build.compiler()):
        pytest.skip("needs a C++ compiler")
    assert extension(), "The native core is not built. Run: python core/build.py"
