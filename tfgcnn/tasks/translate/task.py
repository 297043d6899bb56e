"""Sequence to sequence: writing a target text for each source text."""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import Metrics
from tfgcnn.engine.batches import RowBatches
from tfgcnn.engine.layers.dropout import DropoutKey
from tfgcnn.engine.task import RateMultiplier, Tensors, Totals
from tfgcnn.engine.text.vocabulary import END_ID
from tfgcnn.settings.catalog import TASKS
from tfgcnn.settings.config import Config
from tfgcnn.tasks.lm.softmax import NO_TARGET
from tfgcnn.tasks.lm.task import perplexity
from tfgcnn.tasks.translate.examples import Decoding, Translations
from tfgcnn.tasks.translate.lexicon import TranslatorLexicon
from tfgcnn.tasks.translate.metrics import compared
from tfgcnn.tasks.translate.model import Translator
from tfgcnn.tasks.translate.search import Found, search
from tfgcnn.tasks.translate.text import JOINERS, judged_tokens, output_spellings

_MOST_BEAM_ROWS, _MOST_BEAM_SCORES = 1024, 1 << 24


class TranslatorTask:
    """The `Task` of a translator. It counts target tokens, with an end mark for each row."""

    unit, speed_name = "token", "tokens_per_second"
    usual_length = TASKS["seq2seq"].usual_length
    most_eager_batches = 0
    updates: Mapping[str, RateMultiplier] = MappingProxyType({})

    def __init__(
        self,
        config: Config,
        lexicon: TranslatorLexicon,
        counts: np.ndarray | None = None,
        training_dtype: str = "float32",
    ) -> None:
        """`counts`, of each id in the training targets, only sets the first weights."""
        self.config, self.lexicon = config, lexicon
        self.model = Translator(
            config.model,
            None if config.text.tokens == "subword" else lexicon.vocabulary.size,
            np.zeros(lexicon.target_vocabulary.size) if counts is None else counts,
            config.training.seed,
            training_dtype,
        )
        self._spellings = output_spellings(lexicon.target_vocabulary, config.text.tokens)
        self._joiner = JOINERS[config.text.tokens]
        self._judged = functools.partial(judged_tokens, kind=config.text.tokens)
        self._samples: list[list[str]] = []

    def first_state(self, batches: RowBatches[Translations]) -> Tensors:
        return {}

    def inputs(self, batch: Tensors) -> Tensors:
        return batch

    def step(
        self, batch: Tensors, state: Tensors, dropout_key: DropoutKey | None
    ) -> tuple[Tensors, Tensors]:
        """Teacher forcing: each target token is predicted from the true ones before it."""
        targets, decoder = batch["targets"], self.model.decoder
        inputs = tf.pad(tf.maximum(targets[:, :-1], END_ID), [[0, 0], [1, 0]], "CONSTANT", END_ID)
        start = {} if decoder.reach is not None else decoder.first_state(tf.shape(inputs)[0])
        memory = self.model.encode(batch["source"], dropout_key)
        features, _ = self.model.decode(inputs, memory, start, dropout_key)
        losses = decoder.losses(features, targets, training=dropout_key is not None)
        totals = {
            "count": tf.math.count_nonzero(targets - NO_TARGET, dtype=tf.float64),
            "loss": tf.reduce_sum(tf.cast(losses, tf.float64)),
        }
        return totals if dropout_key is None else {**totals, "objective": totals["loss"]}, state

    def metrics(self, totals: Totals, batches: RowBatches[Translations]) -> Metrics:
        """Outside training, it also searches for each row's output, and counts rows."""
        loss = float(totals["loss"] / totals["count"])
        metrics = {"tokens": int(totals["count"]), "loss": loss, "perplexity": perplexity(loss)}
        examples = batches.examples
        if examples.decoding is None:
            return metrics
        outputs, stopped = self._outputs(batches, examples.decoding)
        targets = {row: self._judged(examples.tokens(row, 1)) for row in outputs}
        samples = (
            (self._judged(examples.tokens(n, 0)), targets[n], outputs[n]) for n in examples.samples
        )
        self._samples = [list(map(self._joiner.join, sample)) for sample in samples]
        return {
            "count": len(outputs),
            **metrics,
            **compared([*outputs.values()], [*targets.values()], self._joiner),
            **examples.decoding._asdict(),
            "hit_limit": stopped,
        }

    def summaries(self, totals: Totals) -> Mapping[str, np.ndarray]:
        """Shows the same rows at each validation."""
        rows = [["source", "target", "output"], *self._samples]
        return {"samples": np.array(rows)} if self._samples else {}

    @property
    def most_beams(self) -> int:
        """How many to search with at once, over all sources, to bound the memory."""
        return min(_MOST_BEAM_ROWS, _MOST_BEAM_SCORES // self.lexicon.target_vocabulary.size)

    def _outputs(
        self, batches: RowBatches[Translations], decoding: Decoding
    ) -> tuple[dict[int, Sequence[str]], int]:
        """Each row's tokens, and how many hit the limit."""
        outputs, stopped, most = {}, 0, max(self.most_beams // decoding.beam_size, 1)
        for number in range(batches.per_epoch):
            rows, sources = batches.rows(number), batches(number)["source"]
            for start in range(0, len(rows), most):
                found = self._search(*map(tf.constant, (sources[start : start + most], *decoding)))
                stopped += int(found.hit_limit.numpy().sum())
                for row, ids in zip(rows[start:].tolist(), found.ids.numpy(), strict=False):
                    outputs[row] = self._judged([self._spellings[n] for n in ids if n != END_ID])
        return outputs, stopped

    @functools.cached_property
    def _search(self) -> Callable[..., Found]:
        whole = tf.TensorSpec([], tf.int32)
        return tf.function(
            lambda *arguments: search(self.model, *arguments), autograph=False
        ).get_concrete_function(tf.TensorSpec([None, None], tf.int32), whole, whole)
