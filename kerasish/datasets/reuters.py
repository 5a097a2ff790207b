"""11,228 news stories as lists of word indices, each with one of 46 topics."""

from kerasish.datasets.archives import fetch, read_arrays, read_word_index
from kerasish.datasets.sequences import Encoding
from kerasish.datasets.tables import Pair, cut

_TOPICS = """
    cocoa grain veg-oil earn acq wheat copper housing money-supply coffee sugar trade reserves ship
    cotton carcass crude nat-gas cpi money-fx interest gnp meal-feed alum oilseed gold tin
    strategic-metal livestock retail ipi iron-steel rubber heat jobs lei bop zinc orange pet-chem
    dlr gas silver wpi hog lead
"""


def load_data(
    path: str = "reuters.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    test_split: float = 0.2,
    seed: int | None = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
) -> tuple[Pair, Pair]:
    """`(x_train, y_train), (x_test, y_test)`, encoded as `imdb.load_data` describes."""
    encoding = Encoding(num_words, skip_top, maxlen, start_char, oov_char, index_from)
    x, y = read_arrays(fetch("reuters.npz", path), "x", "y")
    return cut(*encoding.apply(seed, (x, y))[0], test_split)


def get_word_index(path: str = "reuters_word_index.json") -> dict[str, int]:
    """The rank of each word. Its index in a text is that plus `index_from`."""
    return read_word_index("reuters_word_index.json", path)


def get_label_names() -> tuple[str, ...]:
    """The topics, in the order of their labels."""
    return tuple(_TOPICS.split())
