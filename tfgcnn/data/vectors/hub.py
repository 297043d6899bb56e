"""What --embeddings and --teacher both know of Hugging Face: names, layouts and refusals."""

from typing import NamedTuple

from tfgcnn.base.errors import UserError, arg

HUB_PREFIX = "hf:"
READING_REQUIREMENTS = ("huggingface_hub>=2.8", "safetensors>=0.8", "tokenizers>=0.23")
# Where a model keeps its weights and tokenizer. sentence-transformers may use a subfolder.
WEIGHT_FOLDERS = ("", "0_StaticEmbedding/", "0_Transformer/")

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


class HubModel(NamedTuple):
    """`revision` is a branch, a tag or a commit, or None for the main branch."""

    repository: str
    revision: str | None

    @classmethod
    def named(cls, name: str) -> "HubModel":
        repository, at, revision = name.removeprefix(HUB_PREFIX).partition("@")
        if not repository or (at and not revision):
            raise UserError(f"{name} is incomplete.", "Write hf:NAME or hf:NAME@REVISION.")
        return cls(repository, revision or None)


def download_error(name: str, flag: str, error: BaseException) -> UserError:
    """Explains the hub client's `error` about the model that `--flag` names."""
    from huggingface_hub import errors

    while isinstance(error, errors.DryRunError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, errors.GatedRepoError):
        advice = f"the model is gated. Accept its terms on its page of the hub, then {_LOG_IN}"
    elif isinstance(error, errors.RepositoryNotFoundError):
        advice = f"the hub shows no such model. Check the name. If the model is private, {_LOG_IN}"
    elif isinstance(error, errors.RevisionNotFoundError):
        advice = "the model has no such revision. Put one of its branches, tags or commits after @"
    else:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        advice = (
            f"{reason}. Check the name and the network, or give {arg(flag)} a folder that holds "
            "the model"
        )
    return UserError(f"Cannot download {name}: {advice}.")
