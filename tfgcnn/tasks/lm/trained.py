"""Using a trained language model."""

import codecs
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import logger
from tfgcnn.data.corpus import Corpus
from tfgcnn.data.sources import Texts
from tfgcnn.engine.task import Batches
from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID
from tfgcnn.engine.trained import Servable, TrainedModel
from tfgcnn.engine.training.feed import traced_once
from tfgcnn.runs.report.findings import Findings
from tfgcnn.tasks.lm.corpus_store import encoded, training_store
from tfgcnn.tasks.lm.generation import Generator, Sampling
from tfgcnn.tasks.lm.serving import GENERATION_DEFAULTS, LanguageServing, results_of
from tfgcnn.tasks.lm.setup import set_up
from tfgcnn.tasks.lm.task import LanguageTask

_SAMPLES = 3


class TrainedLanguageModel(TrainedModel[LanguageTask, Lexicon]):
    lexicon_class = Lexicon
    set_up = staticmethod(set_up)

    def _new_task(self) -> LanguageTask:
        return LanguageTask(self.record.config, self.lexicon.vocabulary)

    def word_vectors(self, most: int) -> np.ndarray:
        return self.task.model.network.embedding.embeddings.numpy()[FIRST_WORD_ID:][:most]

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

    def generate(self, prompt: str, **settings: Any) -> Iterator[str]:
        """Yields each token's text: the steps of the export's `generate`, taken one by one."""
        begin, advance = self._generator
        max_new_tokens = settings["max_new_tokens"]
        names = "temperature", "sample_top_k", "sample_top_p", "seed"
        sampling = Sampling(*(tf.constant(settings[name]) for name in names))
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

    def servable(self, quantized: bool = False, **settings: Any) -> Servable:
        serving = LanguageServing(self._int8_task) if quantized else self._serving
        return Servable(serving, serving.signatures())
