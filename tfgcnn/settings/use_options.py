"""The settings for using a run, which the Python API and the command line share."""

from pathlib import Path

from tfgcnn.settings.config import MOST_BEAMS
from tfgcnn.settings.options import Option

RUN_DIR = Option(
    Path,
    None,
    "The run's folder. Default: a new one under runs/ to train in, the newest unfinished one to "
    "resume, and the newest finished one for the other commands.",
)
TOP_K = Option(
    int, None, "Give only this many of the likeliest labels.", at_least=1, tasks=("classify",)
)
EXPLAIN = Option(bool, False, "Show which words drove each answer.", tasks=("classify",))
THRESHOLD = Option(
    float,
    None,
    "Give no label whose probability is below this. For multi_label, 0 takes the tuned ones. "
    "Default: the run's own.",
    at_least=0,
    at_most=1,
)
BATCH_SIZE = Option(
    int, None, "The most texts or windows to score at once. No answer depends on it.", at_least=1
)
SEQ_LEN = Option(
    int, None, "Tokens in a language model's window. No answer depends on it.", at_least=1
)
DECODING = {
    "beam_size": Option(
        int,
        None,
        "How many outputs a translator's search keeps; 1 is greedy. Default: the run's own.",
        at_least=1,
        at_most=MOST_BEAMS,
    ),
    "max_new_tokens": Option(
        int, None, "Stop a translator after this many tokens. Default: the run's own.", at_least=1
    ),
}
GENERATION = {
    "max_new_tokens": Option(int, 100, "How many tokens to generate.", at_least=0),
    "temperature": Option(
        float, 1.0, "Below 1 favours likely tokens; 0 always takes the likeliest.", at_least=0
    ),
    "sample_top_k": Option(
        int, 0, "Draw from only this many of the likeliest tokens; 0 for all.", at_least=0
    ),
    "sample_top_p": Option(
        float,
        1.0,
        "Draw from only the fewest likeliest tokens whose probabilities add up to this.",
        above=0,
        at_most=1,
    ),
    "seed": Option(int, 0, "The same seed gives the same text.", at_least=0),
}
GENERATION_DEFAULTS = {name: declared.default for name, declared in GENERATION.items()}
SERVER = {
    "host": Option(
        str, "127.0.0.1", "The address to listen on. The server has no authentication of its own."
    ),
    "port": Option(
        int, 8501, "The port to listen on; 0 for a free one.", at_least=0, at_most=65535
    ),
    "model_name": Option(str, "model", "The model's name in the URLs."),
}
