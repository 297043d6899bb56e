"""The stage that has a teacher embed an encoder's words and texts, and adds them as `taught`."""

import hashlib
import itertools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfgcnn.api.request import Plan
from tfgcnn.base import files, tf_setup
from tfgcnn.base.log import logger
from tfgcnn.data.loading import SPLIT_FLAGS, TAUGHT, describe
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.config import from_flat
from tfgcnn.teacher import hub, inputs
from tfgcnn.teacher.corpus import embed_corpus
from tfgcnn.teacher.job import TeacherFolder


def teach(
    folder: RunFolder, plan: Plan, splits: Mapping[str, Any], group: WorkerGroup
) -> tuple[Plan, dict[str, Any]]:
    tf_setup.load_tensorflow()
    from tfgcnn.engine.training.devices import configure_devices
    from tfgcnn.tasks.encoder.examples import TeacherVectors
    from tfgcnn.tasks.encoder.pieces import choose_pieces
    from tfgcnn.tasks.encoder.setup import tokens_of

    config, own = plan.config, TeacherFolder(folder.teacher)
    if not config.teacher.teacher:
        name = hub.default_teacher(inputs.sample_of(splits["train"]))
        config = from_flat({**config.flat(), "teacher": name})
    if group is ALONE:
        configure_devices(config.devices)
    with tf_setup.hushed(logger):  # Setting the encoder up will say what there is to say.
        pieces = choose_pieces(tokens_of(splits, "train", config, group), config.text)
    given = {split: splits[split] for split in SPLIT_FLAGS if split in splits}
    rows = (row.text for data in given.values() for row in data.rows())
    fingerprint = hashlib.sha256(json.dumps([pieces.words, describe(given)]).encode()).hexdigest()
    texts = itertools.chain(pieces.words, rows)
    earlier = plan.earlier.data[TAUGHT]["fingerprint"] if plan.earlier else None
    digest = group.from_chief(lambda: embed_corpus(own, config, texts, fingerprint, earlier))
    vectors = np.load(files.looked_up(own.vectors), mmap_mode="r")
    sizes = [len(pieces.words), *(data.size for data in given.values())]
    of_words, *of_texts = np.split(vectors, np.cumsum(sizes)[:-1])
    by_split = dict(zip(given, of_texts, strict=True))
    taught = TeacherVectors(given["train"].size, digest, pieces, of_words, by_split)
    return plan._replace(config=config), {**given, TAUGHT: taught}
