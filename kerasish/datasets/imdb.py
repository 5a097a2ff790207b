"""50,000 film reviews as lists of word indices, labelled 1 if they are favourable."""

from kerasish.datasets.archives import fetch, read_arrays, read_word_index
from kerasish.datasets.sequences import Encoding
from kerasish.datasets.tables import Pair


def load_data(
    path: str = "imdb.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    seed: int | None = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
    *,
    nb_words: int | None = None,
) -> tuple[Pair, Pair]:
    """`(x_train, y_train), (x_test, y_test)`, shuffled by `seed`.

    A text is `start_char` and then each word's rank plus `index_from`. Indices below `skip_top`
    or from `num_words` (formerly `nb_words`) on become `oov_char`, or are dropped if that is
    `None`. Texts of `maxlen` or more indices are left out.
    """
    encoding = Encoding(num_words or nb_words, skip_top, maxlen, start_char, oov_char, index_from)
    file = fetch("imdb.npz", path)
    x_train, y_train, x_test, y_test = read_arrays(file, "x_train", "y_train", "x_test", "y_test")
    train, test = encoding.apply(seed, (x_train, y_train), (x_test, y_test))
    return train, test


def get_word_index(path: str = "imdb_word_index.json") -> dict[str, int]:
    """The rank of each word. Its index in a text is that plus `index_from`."""
    return read_word_index("imdb_word_index.json", path)
