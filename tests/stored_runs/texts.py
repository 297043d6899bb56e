"""Rows with many words, rare and common, and texts that use every rule of the tokenizer."""

import random

from tests.helpers import make_rows

# A stored model gives these a meaning, so a change in how they are tokenized changes its answers.
FOREIGN_CUES = {
    "bad": ["κακος", "tệ", "\ufffd"],
    "good": ["καλος", "tuyệt", "straße"],
    "so-so": ["σο", "được", "½"],
}
HARD_TEXTS = [
    "",
    "a great film",
    "The plot was DULL, zzz",
    "okay but lovely , and awful",
    "greatest lovelier dullness",
    "ΚΑΛΟΣ",
    "ΚΑΚΟΣ. ΣΟ Σ ΚΑΛΟΣΣ'Α",  # Final sigma.
    "καλοσ",
    "tuye\u0302\u0323t",  # Marks in both orders, and composed.
    "tuye\u0323\u0302t",
    "TUYỆT đu\u031bo\u0323\u031bc",
    "film \udcff\udc80 great",  # Lone surrogates reach a model as bad bytes.
    "\ud83d",
    "nul\0 gre\xadat\u00a0ＧＲＥＡＴ 1½ STRAẞE İ",
    "糟 café 👍🏽 ภาพยนตร์",
    "这部电影很好看",
    "剧情太差了，还行吧",
    "card 4000123412341234 or 4000 1234 1234 1234",
    "x" * 70,
    "the plot was dull " * 40,
]


def varied_rows(count=240):
    """Some rows have the cue of another label too, which a cascade sends to the network."""
    generator = random.Random(0)
    syllables = ["ka", "lo", "mi", "ren", "sta", "vu", "éa", "ing"]
    words = ["".join(generator.choices(syllables, k=generator.randint(1, 3))) for _ in range(90)]
    rows = []
    for text, label in make_rows(count):
        cue = generator.choice(FOREIGN_CUES[label])
        more = generator.choices(words, [1 / rank for rank in range(1, 91)], k=2)
        if generator.random() < 0.3:
            text = "the film"
        elif generator.random() < 0.3:
            cue = generator.choice(FOREIGN_CUES[generator.choice(list(FOREIGN_CUES))])
        rows.append((f"{more[0]} {text} {cue} {more[1]}", label))
    return rows


def chinese_rows(count=240):
    generator, rows = random.Random(0), []
    cues = {
        "好": ["很好看", "精彩", "推荐"],
        "差": ["太差了", "无聊", "糟糕"],
        "中": ["还行", "一般"],
    }
    filler = ["这部", "电影", "剧情", "演员", "的", "，", "我觉得", "音乐", "吧", "3D", "ΚΑΛΟΣ"]
    for label in generator.choices(list(cues), k=count):
        words = [
            *generator.choices(filler, k=generator.randint(1, 6)),
            generator.choice(cues[label]),
        ]
        if generator.random() < 0.2:
            words.append(generator.choice(cues[generator.choice(list(cues))]))
        rows.append(("".join(generator.sample(words, len(words))), label))
    return rows
