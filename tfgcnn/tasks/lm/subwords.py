"""--tokens=subword: learning pieces of words, and cutting any text into them with core ops.

SentencePiece learns the pieces by byte-pair encoding (Sennrich et al. 2016, arXiv 1508.07909). Each
word is then cut from the left, into the longest piece that fits. Every byte is a piece too.
"""

import io
from collections.abc import Mapping, Sequence

import numpy as np
import sentencepiece
import tensorflow as tf

from tfgcnn.base.liveness import report_progress
from tfgcnn.engine.text.long_numbers import FEWEST_HOLDERS, FEWEST_IN_A_GROUP, digit_counts
from tfgcnn.engine.text.lookup import hash_table
from tfgcnn.engine.text.ragged import Ragged
from tfgcnn.engine.text.vocabulary import END_ID, FIRST_WORD_ID, UNKNOWN_ID, Vocabulary
from tfgcnn.settings.task_flags import FEWEST_PIECE_USES, TextConfig
from tfgcnn.tasks.lm.running import END_MARK

MOST_WORDS = 200_000  # The pieces are learned from this many of the commonest.
# How a vocabulary writes each byte. No word mixes letters and digits, so none reads like this.
_BYTES = {chr(n) if n < 128 else f"<0x{n:02X}>": bytes([n]) for n in range(256)}
_SPACE = "\u2581"  # SentencePiece's mark for it.
_UNLEARNED = frozenset(f"\0\t\r\n\u2585{_SPACE}")  # These mean something else to SentencePiece.
_PRUNING_ROUNDS = 8
_WORDS_AT_ONCE = 50_000  # Each takes about 1 kB while it is cut.


def piece_bytes(pieces: Sequence[str]) -> list[bytes]:
    return [_BYTES.get(piece) or piece.encode() for piece in pieces]


class Subwords(tf.Module):
    """A line feed is the end mark, unless the vocabulary has it as a piece."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        numbered = enumerate(piece_bytes(vocabulary.words), FIRST_WORD_ID)
        known = {END_MARK.encode(): END_ID, **{piece: number for number, piece in numbered}}
        self._longest = max(map(len, known))
        self._table = hash_table(tf.constant([*known]), tf.constant([*known.values()]), UNKNOWN_ID)

    def ids(self, words: tf.RaggedTensor) -> tf.RaggedTensor:
        """Maps string [batch, (words)], as the tokenizer splits them, to int32 [batch, (time)]."""
        distinct, places = tf.unique(words.values)
        ids, bounds = self._cut(distinct)
        taken = tf.ragged.range(tf.gather(bounds, places), tf.gather(bounds, places + 1))
        return tf.RaggedTensor.from_row_splits(
            tf.gather(ids, taken.values), tf.gather(taken.row_splits, words.row_splits), False
        )

    def of_words(self, words: Sequence[bytes]) -> Ragged:
        ids, lengths = [np.zeros(0, np.int32)], [np.zeros(1, np.int32)]
        for start in range(0, len(words), _WORDS_AT_ONCE):
            report_progress()
            some, bounds = self._cut(tf.constant(words[start : start + _WORDS_AT_ONCE]))
            ids.append(some.numpy())
            lengths.append(np.diff(bounds))
        return Ragged(np.concatenate(ids), np.concatenate(lengths).cumsum(dtype=np.int64))

    def _cut(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns all words' ids end to end, and int32 [words + 1], where each one's start."""
        sizes = tf.range(self._longest, 0, -1)
        starts = tf.zeros_like(sizes)

        def take(rows: tf.Tensor, rests: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, ...]:
            ids = self._table.lookup(tf.strings.substr(tf.expand_dims(rests, 1), starts, sizes))
            best = tf.argmax(tf.cast(ids != UNKNOWN_ID, tf.int32), axis=1, output_type=tf.int32)
            found = tf.concat([found, tf.stack([rows, tf.gather(ids, best, batch_dims=1)])], 1)
            used, lengths = tf.gather(sizes, best), tf.strings.length(rests)
            more = tf.where(lengths > used)
            rows, *rest = (tf.gather_nd(part, more) for part in (rows, rests, used, lengths))
            return rows, tf.strings.substr(*rest), found

        count, shapes = tf.size(words), tuple(map(tf.TensorShape, ([None], [None], [2, None])))
        first = tf.range(count), words, tf.zeros([2, 0], tf.int32)
        found = tf.while_loop(lambda rows, *_: tf.size(rows) > 0, take, first, shapes)[2]
        rows, ids = tf.unstack(tf.gather(found, tf.argsort(found[0], stable=True), axis=1))
        return ids, tf.searchsorted(rows, tf.range(count + 1))


def learn_pieces(
    counts: Mapping[bytes, int], config: TextConfig, written: Mapping[bytes, int] | None = None
) -> Vocabulary:
    """Takes words with their counts. The commonest pieces come first.

    A translator gives the counts of the words that it has `written`, which then decide the order.
    """
    fixed = [byte for byte in _BYTES if written is not None or byte != END_MARK]
    room = max(config.vocab_size - len(fixed), 0)

    def uses(pieces: list[str], among: Mapping[bytes, int]) -> dict[str, float]:
        vocabulary = Vocabulary([*fixed, *pieces])
        cut = Subwords(vocabulary).of_words([*among])
        times = np.repeat([*among.values()], np.diff(cut.offsets))
        sums = np.bincount(cut.values, times, vocabulary.size)[FIRST_WORD_ID:]
        ranked = zip(vocabulary.words, sums.tolist(), strict=True)
        return dict(sorted(ranked, key=lambda item: (-item[1], item[0])))

    # Rare words must be spelled in training, or the model cannot spell a new one.
    least = config.min_count or FEWEST_PIECE_USES
    guards_numbers = config.near_copies and least > 1
    pieces = _merged(_without_rare_numbers(counts) if guards_numbers else counts, room)
    for _ in range(_PRUNING_ROUNDS):
        used = uses(pieces, counts)
        pieces = [piece for piece in pieces if not 0 < used[piece] < least]
    used = uses(pieces, counts)
    pieces = [piece for piece in used if used[piece] >= least and piece not in _BYTES][:room]
    return Vocabulary([*uses(pieces, written or counts)])


def _without_rare_numbers(counts: Mapping[bytes, int]) -> dict[bytes, int]:
    """Anyone can read the pieces, so none may be a card's number, or one of its groups."""
    digits = digit_counts([word.decode() for word in counts])
    return {
        word: uses
        for (word, uses), count in zip(counts.items(), digits, strict=True)
        if count < FEWEST_IN_A_GROUP or uses >= FEWEST_HOLDERS
    }


def _merged(counts: Mapping[bytes, int], merges: int) -> list[str]:
    """Every character that is not a single byte, and at most that many longer pieces."""
    words = {word.decode(): times for word, times in counts.items()}
    words = {word: times for word, times in words.items() if _UNLEARNED.isdisjoint(word)}
    if not (words and merges):
        return []
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{times}" for word, times in sorted(words.items())),
        input_format="tsv", model_writer=model, model_type="bpe", bos_id=-1, eos_id=-1,
        vocab_size=1 + len(set().union(*words)) + min(merges, sum(map(len, words))),
        hard_vocab_limit=False, character_coverage=1.0, normalization_rule_name="identity",
        add_dummy_prefix=False, remove_extra_whitespaces=False, split_by_unicode_script=False,
        split_by_whitespace=False, allow_whitespace_only_pieces=True, num_threads=1, minloglevel=2,
    )  # fmt: skip
    learned = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = (learned.id_to_piece(n).replace(_SPACE, " ") for n in range(1, len(learned)))
    return [piece for piece in pieces if piece not in _BYTES]
