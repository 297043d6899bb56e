"""Using a trained language model."""

import codecs
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import Metrics, utf8
from tfgcnn.base.log import logger
from tfgcnn.data.corpus import Corpus
from tfgcnn.data.sources import Texts
from tfgcnn.engine.layers import weights
from tfgcnn.engine.layers.quantized import fixed_variables
from tfgcnn.engine.task import Batches
from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID
from tfgcnn.engine.trained import Servable, TrainedModel
from tfgcnn.engine.training.feed import traced_once
from tfgcnn.inference.quantized import Quantized
from tfgcnn.inference.quantized import quantized as as_int8
from tfgcnn.models import ngram_embedding
from tfgcnn.models.neural_cache import CacheSettings
from tfgcnn.runs.report.findings import Findings
from tfgcnn.tasks.lm.cache_fitting import fitted_cache
from tfgcnn.tasks.lm.corpus_store import encoded, training_store
from tfgcnn.tasks.lm.generation import Generator, Sampling
from tfgcnn.tasks.lm.serving import GENERATION_DEFAULTS, LanguageServing, results_of
from tfgcnn.tasks.lm.setup import set_up
from tfgcnn.tasks.lm.task import LanguageTask
from tfgcnn.tasks.lm.windows import Windows

_SAMPLES = 3


class TrainedLanguageModel(TrainedModel[LanguageTask, Lexicon]):
    lexicon_class = Lexicon
    set_up = staticmethod(set_up)

    def _new_task(self, ngrams: np.ndarray | None = None) -> LanguageTask:
        task = LanguageTask(self.record.config, self.lexicon.vocabulary, ngrams=ngrams)
        return task.with_cache(self._fitted_cache)

    def _copy(self, arrays: dict[str, np.ndarray]) -> LanguageTask:
        """An export stores the n-grams' vectors as int8, so the run answers with those too."""
        task = self._new_task(arrays.get(ngram_embedding.KEYS))
        if ngram_embedding.TABLE in arrays:
            table = as_int8(arrays[ngram_embedding.TABLE])
            rounded = table.floats() if isinstance(table, Quantized) else table
            arrays = {**arrays, ngram_embedding.TABLE: rounded}
        weights.restore(weights.variables_of(task.model), arrays)
        return task

    @property
    def _fitted_cache(self) -> CacheSettings | None:
        return CacheSettings(**self.record.neural_cache) if self.record.neural_cache else None

    def calibrate(self, valid: Windows) -> None:
        if self.record.config.model.neural_cache and not self.record.neural_cache:
            with tf.device(self._devices.names[0]):
                cache = fitted_cache(self.task.model, valid.ids)
            logger.info(
                "Neural cache fitted on the validation text: "
                f"sharpness {cache.sharpness:g}, bias {cache.bias:g}."
            )
            self._use_cache(cache)

    def with_neural_cache(self, wanted: bool) -> Self:
        if wanted and not self.record.neural_cache:
            raise UserError(
                f"{arg('neural_cache', True)} does not apply to this run, which has none.",
                "Leave it out, or train a new run with validation text.",
            )
        return self if wanted or not self.record.neural_cache else self._without_cache

    @functools.cached_property
    def _without_cache(self) -> Self:
        other = copy.copy(self)
        other._use_cache(None)
        return other

    def _use_cache(self, cache: CacheSettings | None) -> None:
        self.record = dataclasses.replace(self.record, neural_cache=cache and cache._asdict())
        self.task = self.task.with_cache(cache)
        for traced in ("_serving", "_generator", "_evaluator", "_int8_task"):
            vars(self).pop(traced, None)

    def measure(self, batches: Any) -> Metrics:
        """Training validates on windows that are too short for the cache."""
        if self.task.reader.cache and not batches.streams:
            text, batches = batches.text, self.task.evaluation_batches(batches.ids)
            batches.text = text
        return super().measure(batches)

    def word_vectors(self, most: int) -> np.ndarray:
        return self.task.model.network.embedding.embeddings.numpy()[FIRST_WORD_ID:][:most]

    @functools.cached_property
    def _serving(self) -> LanguageServing:
        return LanguageServing(self.task)

    @functools.cached_property
    def _generator(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        generator = Generator(self.task.reader, self._serving.text)
        return traced_once(generator.begin), traced_once(generator.advance)

    def batches_of(self, data: Corpus, batch_size: int | None = None, **settings: Any) -> Batches:
        if data.fingerprint == self.record.data["train"]["fingerprint"]:
            logger.warning(f"{data.name} is the training text, which scores better than new text.")
        text = encoded(data, self.task.tokens, self.lexicon.vocabulary)
        return self.task.batches_of(text, batch_size, settings.get("seq_len"))

    def held_out(self, train: Corpus, **settings: Any) -> Batches | None:
        config = self.record.config
        ids = training_store(train, config.text, config.data.valid_fraction, keep=True).held_out
        return self.task.held_out_batches(ids) if len(ids) else None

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
        if quantized:
            serving = LanguageServing(self._int8_task)
        elif self.task.model.network.ngrams is None:
            serving = self._serving
        else:
            arrays, table = self.arrays(), self.task.model.network.ngrams.vectors.name
            with tf.device(self._devices.names[0]), fixed_variables(int8=False, always=table):
                task = self._copy(arrays)
            serving = LanguageServing(task)
        return Servable(serving, serving.signatures())

    def weight_bytes(self, quantized: bool) -> int:
        return sum(
            (as_int8(array) if quantized or name == ngram_embedding.TABLE else array).nbytes
            for name, array in self.arrays().items()
        )
