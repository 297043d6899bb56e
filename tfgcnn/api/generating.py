"""Collecting what a language model writes."""

from collections.abc import Callable, Iterable

_SEEDS = 2**31


def seeds_from(seed: int, samples: int) -> list[int]:
    return [(seed + number) % _SEEDS for number in range(samples)]


def collected(
    pieces: Iterable[str], stop_at_line_end: bool, on_text: Callable[[str], object] | None
) -> str:
    kept = []
    for piece in pieces:
        text, end, _ = piece.partition("\n") if stop_at_line_end else (piece, "", "")
        kept.append(text)
        if on_text and text:
            on_text(text)
        if end:
            break
    return "".join(kept)
