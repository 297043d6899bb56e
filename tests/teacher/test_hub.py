"""--teacher and --embeddings against a stand-in for the Hugging Face hub's HTTP replies."""

import hashlib
from pathlib import Path

import httpx2
import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.utils._http import default_client_factory

from tests.teacher.helpers import write_static_model
from tfgcnn import UserError
from tfgcnn.data.vectors import open_vectors
from tfgcnn.teacher import hub

OLD, NEW = "a" * 40, "b" * 40
COMMITS = {"main": NEW, "v1": OLD, OLD: OLD, NEW: NEW}


def refusal(status, code):
    return httpx2.Response(status, headers={"X-Error-Code": code})


def reply(request):
    """Anyone may list a gated model's files, but not read them."""
    parts = request.url.path.removeprefix("/api/models").split("/")[2:]
    model, action, revision, *path = parts
    if model == "private":
        return refusal(401, "RepoNotFound")
    if revision not in COMMITS:
        return refusal(404, "RevisionNotFound")
    folder = Path(COMMITS[revision])
    if action == "revision":
        return httpx2.Response(200, json={"id": f"some/{model}", "sha": folder.name})
    if action == "tree":
        files = [
            {"type": "file", "path": x.relative_to(folder).as_posix(), "size": 1, "oid": "0"}
            for x in folder.rglob("*.*")
        ]
        return httpx2.Response(200, json=files)
    if model == "gated":
        return refusal(401, "GatedRepo")
    if not folder.joinpath(*path).is_file():
        return refusal(404, "EntryNotFound")
    content = folder.joinpath(*path).read_bytes()
    headers = {"X-Repo-Commit": folder.name, "ETag": hashlib.sha1(content).hexdigest()}
    return httpx2.Response(200, headers=headers, content=content)


def answer_with(handler):
    transport = httpx2.MockTransport(handler)
    huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=transport))


@pytest.fixture(autouse=True)
def vectors(monkeypatch):
    """Those of each commit."""
    answer_with(reply)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    yield {
        commit: write_static_model(Path(commit), "0_StaticEmbedding", seed=seed)
        for seed, commit in enumerate((OLD, NEW))
    }
    huggingface_hub.set_client_factory(default_client_factory)


def open_teacher(name):
    return open_vectors(str(hub.folder_of(name)))


@pytest.mark.parametrize("open_model", [open_vectors, open_teacher])
def test_a_revision_chooses_the_files_with_or_without_a_network(open_model, vectors):
    def no_network(request):
        raise huggingface_hub.errors.OfflineModeIsEnabled

    for _ in ("online", "offline"):
        for ending, commit in (("@v1", OLD), ("", NEW), (f"@{OLD}", OLD)):
            found = open_model(f"hf:some/model{ending}").read(np.arange(5))
            assert np.allclose(found, list(vectors[commit].values())[:5])
        answer_with(no_network)


@pytest.mark.parametrize("open_model", [open_vectors, open_teacher])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf:some/gated", "is gated. Accept its terms .* `hf auth login` or set HF_TOKEN"),
        ("hf:some/private", "no such model.* private, log in with `hf auth login`"),
        ("hf:some/model@v9", "no such revision"),
        ("hf:not a name", "Check the name"),
    ],
)
def test_a_refusal_names_its_cause(open_model, name, message):
    with pytest.raises(UserError, match=f"^Cannot download {name}: .*{message}"):
        open_model(name)
