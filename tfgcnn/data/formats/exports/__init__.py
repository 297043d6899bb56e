"""Labelling tools' exports. Each `read` knows one by its columns, or else returns None."""

from tfgcnn.data.formats.exports import (
    argilla,
    chat,
    dialogflow,
    doccano,
    label_studio,
    paths,
    prodigy,
    reviewed,
    spacy,
)

# A labelling tool writes any format. The first of these that knows a table rewrites it.
EXPORTS = (
    reviewed.read,
    label_studio.read_tasks,
    label_studio.read_flat,
    prodigy.read,
    spacy.read,
    doccano.read,
    argilla.read,
    dialogflow.read,
    paths.read,
    chat.read,
)
