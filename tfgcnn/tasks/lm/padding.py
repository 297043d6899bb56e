"""Taking from a line what costs a model little or nothing, and so would make it look likelier."""

import tensorflow as tf

from tfgcnn.engine.text.tokenizer import UNSPACED

_SPACE = r"\pZ\t\v\f\x{85}\x{2800}"
# The other controls, format characters, variation selectors and fillers.
_INVISIBLE = (
    r"\x00-\x08\x0e-\x1f\x7f-\x{84}\x{86}-\x{9f}\p{Cf}\x{34f}\x{115f}\x{1160}\x{17b4}\x{17b5}"
    r"\x{180b}-\x{180f}\x{2065}\x{3164}\x{fe00}-\x{fe0f}\x{ffa0}\x{e0000}-\x{e0fff}"
)
# One joiner is part of the spelling of a Persian or Indian word, or of an emoji.
_JOINED = r"[\x{620}-\x{6d3}\x{900}-\x{dff}\p{So}](?:\x{fe0f}\x{200d}|[\x{200c}\x{200d}\x{fe0f}])"
_VISIBLE = rf"[^{_SPACE}\r\n]"


def unpadded(lines: tf.Tensor, kind: str) -> tf.Tensor:
    """Leaves one space between words, and no indent, blank line or invisible character.

    Args:
        lines: string [batch], valid UTF-8, each with its line end.
        kind: the run's `--tokens`.
    """
    steps = [
        (f"[{_INVISIBLE}]", "") if kind == "word" else (f"({_JOINED})|[{_INVISIBLE}]", r"\1"),
        (rf"[{_SPACE}\r]*?(\r?\n)[{_SPACE}\r\n]*", r"\1"),
        (rf"^[{_SPACE}\r\n]+({_VISIBLE})", r"\1"),
        (rf"[{_SPACE}\r]+({_VISIBLE})", r" \1"),
    ]
    if kind == "word":  # It parts these anyway. Matches cannot overlap, so this takes two passes.
        between_unspaced = rf"([{UNSPACED}]) ([{UNSPACED}])", r"\1\2"
        steps += [between_unspaced, between_unspaced]
    for pattern, rewrite in steps:
        lines = tf.strings.regex_replace(lines, pattern, rewrite)
    return lines


def are_blank(texts: list[bytes]) -> tf.Tensor:
    """Bool [batch]: whether a text is nothing but padding."""
    return tf.strings.regex_full_match(
        tf.constant(texts, tf.string), rf"[{_SPACE}{_INVISIBLE}\r\n]*"
    )
