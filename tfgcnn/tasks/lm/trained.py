"""Setting a language model up to train, and using a trained one."""

import codecs
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import logger
from tfgcnn.data.corpus import Corpus
from tfgcnn.data.sources import Texts
from tfgcnn.engine.group import ALONE
from tfgcnn.engine.task import Batches
from tfgcnn.engine.text.corpus_store import FEWEST_VALID_TOKENS, encoded, training_store
from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID
from tfgcnn.engine.trained import Servable, Setup, TrainedModel
from tfgcnn.engine.training.devices import Devices
from tfgcnn.engine.training.feed import traced_once
from tfgcnn.runs.report.findings import Findings
from tfgcnn.settings.config import Config
from tfgcnn.settings.data_flags import IN_MEMORY
from tfgcnn.tasks.lm.generation import Generator, Sampling
from tfgcnn.tasks.lm.serving import GENERATION_DEFAULTS, LanguageServing, results_of
from tfgcnn.tasks.lm.task import LanguageTask

_SAMPLES = 3


class TrainedLanguageModel(TrainedModel[LanguageTask]):
    @staticmethod
    def set_up(
        splits: Mapping[str, Corpus], config: Config, devices: Devices, fold: int | None
    ) -> Setup:
        fraction = 0.0 if "valid" in splits else config.data.valid_fraction
        keep = config.data.train_data != IN_MEMORY
        store = training_store(splits["train"], config.text, fraction, keep, devices.group)
        vocabulary = store.vocabulary
        if not vocabulary.words:
            raise UserError(
                f"{splits['train'].name} has no token that is common enough for the vocabulary.",
                f"Lower {arg('min_count')}, or try {arg('tokens')}=char.",
            )
        ids = {"train": store.train, **({"valid": store.held_out} if len(store.held_out) else {})}
        texts = {}
        for split in ("valid", "test"):
            if split in splits:
                group = (
                    ALONE if getattr(config.data, f"{split}_data") == IN_MEMORY else devices.group
                )
                texts[split] = encoded(splits[split], config.text.tokens, vocabulary, group)
                ids[split] = texts[split].ids
        sizes = ", ".join(f"{len(part):,} {split}" for split, part in ids.items())
        logger.info(
            f"Tokens: {sizes}. Vocabulary: {vocabulary.size:,}, with the end and unknown marks."
        )
        if "valid" not in ids:
            reason = f"The corpus is too small to hold out {FEWEST_VALID_TOKENS} tokens. "
            logger.warning(
                f"{'' if fraction == 0 else reason}"
                "Training without validation, so the last weights are kept."
            )
        in_halves = devices.names == ["CPU:0"] and tf_setup.runs_ops_side_by_side()
        with devices.strategy.scope():
            task = LanguageTask(config, vocabulary, store.counts, devices.precision, in_halves)
        batches: dict[str, Batches] = {"train": task.training_batches(store.train)}
        if len(store.held_out):
            batches["valid"] = task.evaluation_batches(store.held_out)
        batches |= {split: task.batches_of(text) for split, text in texts.items()}
        return Setup(task, Lexicon(vocabulary), [], batches)

    def _new_task(self) -> LanguageTask:
        return LanguageTask(self.record.config, self.lexicon.vocabulary)

    def word_vectors(self, most: int) -> np.ndarray:
        return self.task.model.embedding.table.numpy()[FIRST_WORD_ID:][:most]

    @functools.cached_property
    def _serving(self) -> LanguageServing:
        return LanguageServing(self.task)

    @functools.cached_property
    def _generator(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        generator = Generator(self.task.model, self._serving.text)
        return traced_once(generator.begin), traced_once(generator.advance)

    def batches_of(self, data: Corpus, batch_size: int | None = None, **settings: Any) -> Batches:
        if data.fingerprint == self.record.data["train"]["fingerprint"]:
            logger.warning(f"{data.name} is the training text, which scores better than new text.")
        text = encoded(data, self.task.tokens, self.lexicon.vocabulary)
        return self.task.batches_of(text, batch_size, settings.get("seq_len"))

    def held_out(self, train: Corpus, **settings: Any) -> Batches | None:
        config = self.record.config
        ids = training_store(train, config.text, config.data.valid_fraction, keep=True).held_out
        return self.task.evaluation_batches(ids) if len(ids) else None

    def score(self, rows: Sequence[Texts], batch_size: int | None = None) -> list[dict[str, Any]]:
        score = self._serving.score.get_concrete_function()
        return self._in_batches(lambda lines: results_of(score(lines)), rows, batch_size)

    def generate(
        self,
        prompt: str,
        max_new_tokens: int,
        temperature: float,
        sample_top_k: int,
        sample_top_p: float,
        seed: int,
    ) -> Iterator[str]:
        """Yields each token's text: the steps of the export's `generate`, taken one by one."""
        begin, advance = self._generator
        sampling = Sampling(*map(tf.constant, (temperature, sample_top_k, sample_top_p, seed)))
        with tf.device(self._devices.names[0]):
            place = begin(tf.constant(*utf8([prompt])))
        decode = codecs.getincrementaldecoder("utf-8")("ignore").decode
        while place.made.numpy() < max_new_tokens:
            with tf.device(self._devices.names[0]):
                place, piece = advance(place, sampling)
            if text := decode(piece.numpy()):
                yield text

    def findings(self, data: Any, batches: Any, with_texts: bool) -> Findings:
        def sample(seed: int, prompts: tf.Tensor) -> str:
            numbers = map(tf.constant, {**GENERATION_DEFAULTS, "seed": seed}.values())
            generate = self._serving.generate.get_concrete_function()
            return generate(prompts, *numbers)["output"].numpy()[0].decode()

        seeds = range(_SAMPLES if with_texts else 0)
        return Findings(
            samples=[self._answered(functools.partial(sample, n), [("",)]) for n in seeds]
        )

    def servable(self, task: LanguageTask, **settings: Any) -> Servable:
        serving = self._serving if task is self.task else LanguageServing(task)
        return Servable(serving, serving.signatures())
