"""Writes the corpus that the package's English encoder was pretrained on, a text a line.

    python -m benchmarks.encoder_corpus --nltk_data=DIR --wordnet=DIR --scowl=DIR \
        --dialogues=FILE --goemotions=FILE --without FILE... --output=corpus.txt

docs/encoder.md says where each source comes from, and gives its terms.
"""

import argparse
import collections
import csv
import html
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

# A teacher's time goes by the token, and short texts teach the most for it.
FEWEST_WORDS, MOST_WORDS = 3, 22
SENTENCES = {
    "goemotions": 24_000,
    "framenet": 20_000,
    "wordnet": 12_000,
    "dialogues": 8_000,
    "masc": 10_000,
    "reviews": 6_000,
}
LISTED_WORDS = 52_000
SCOWL_SIZES = 10, 20, 35, 40, 50  # From the commonest words on.


def lines(path: Path, encoding: str = "utf-8") -> list[str]:
    return path.read_text(encoding).splitlines()


def texts_of(path: Path) -> list[str]:
    """Those of a table's `text` and `text_pair` columns, or a text file's lines."""
    if path.suffix != ".csv":
        return lines(path)
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row[column] for row in rows for column in ("text", "text_pair") if column in row]


def wordnet(folder: Path) -> Iterator[str]:
    """The definitions and their examples."""
    for path in sorted(folder.glob("data.*")):
        for line in lines(path):
            for part in line.partition(" | ")[2].split(";"):
                yield part.strip(' "')


def framenet(corpora: Path) -> Iterator[str]:
    for path in sorted(corpora.glob("framenet_v17/lu/*.xml")):
        yield from map(html.unescape, re.findall("<text>([^<]*)", path.read_text("utf-8")))


def masc(corpora: Path) -> Iterator[str]:
    """Without the words' tags, and without the newspaper that the Penn Treebank is made of."""
    for path in sorted(corpora.glob("masc_tagged/*/*.txt")):
        if not path.name.startswith("wsj"):
            yield from (re.sub(r"_\S*", "", line) for line in lines(path))


def reviews(corpora: Path) -> Iterator[str]:
    """Without their labels."""
    for path in sorted(corpora.glob("product_reviews_*/*.txt")):
        yield from (line.partition("##")[2] for line in lines(path, "latin-1"))
    for path in sorted(corpora.glob("pros_cons/Integrated*.txt")):
        yield from (html.unescape(re.sub("</?\\w+>", "", x)) for x in lines(path, "latin-1"))


def tidied(text: str) -> str:
    """Joins what a corpus's tokenizer has split off, as in "do n't"."""
    text = re.sub(r"``|''", '"', " ".join(text.split()))
    return re.sub(r" (n't|'(?:s|m|d|re|ve|ll)\b|[.,;:!?])", r"\1", text)


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def listed_words(scowl: Path, texts: Iterable[str]) -> list[str]:
    """The word lists' commonest words, by their counts in all the sources and then by list."""
    counts = collections.Counter(word for text in texts for word in words_of(text))
    sizes: dict[str, int] = {}
    for size in SCOWL_SIZES:
        for kind in ("words", "upper", "proper-names"):
            for variety in ("english", "american", "british"):
                if (path := scowl / f"{variety}-{kind}.{size}").exists():
                    for word in filter(str.isalpha, lines(path)):
                        sizes.setdefault(word.lower(), size)
    return sorted(sizes, key=lambda word: (-counts[word], sizes[word], word))[:LISTED_WORDS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("nltk_data", "wordnet", "scowl", "dialogues", "goemotions", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--without", type=Path, nargs="*", default=[], help="Texts to keep out.")
    args = parser.parse_args()
    corpora = args.nltk_data / "corpora"
    sources = {
        "goemotions": texts_of(args.goemotions),
        "framenet": list(framenet(corpora)),
        "wordnet": list(wordnet(args.wordnet)),
        "dialogues": texts_of(args.dialogues),
        "masc": list(masc(corpora)),
        "reviews": list(reviews(corpora)),
    }
    seen = {tuple(words_of(text)) for path in args.without for text in texts_of(path)}
    # The words come first, so that they win a place in the vocabulary over the sentences' typos.
    corpus = listed_words(args.scowl, (text for own in sources.values() for text in own))
    shuffler = random.Random(0)
    for name, texts in sources.items():
        fresh = []
        for text in map(tidied, texts):
            words = tuple(words_of(text))
            if FEWEST_WORDS <= len(words) <= MOST_WORDS and words not in seen:
                seen.add(words)
                fresh.append(text)
        corpus += shuffler.sample(fresh, SENTENCES[name])
        print(f"{name}: {SENTENCES[name]:,} of {len(fresh):,} sentences")
    args.output.write_text("".join(text + "\n" for text in corpus), "utf-8")


if __name__ == "__main__":
    main()
