"""Reading pretrained word vectors, with no TensorFlow."""

from pathlib import Path

from tfgcnn.data.vectors.hub import HUB_PREFIX
from tfgcnn.data.vectors.source import Vectors
from tfgcnn.data.vectors.word_files import WordFile


def open_vectors(path: str) -> Vectors:
    """Opens what --embeddings names, downloading it if need be, and reads only its start."""
    if not (path.startswith(HUB_PREFIX) or Path(path).is_dir()):
        return WordFile(path)
    from tfgcnn.data.vectors import hugging_face

    if path.startswith(HUB_PREFIX):
        return hugging_face.from_hub(path)
    return hugging_face.from_folder(path)
