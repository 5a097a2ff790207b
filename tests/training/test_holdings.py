"""Data as people hold it trains like clean float32, and is never aliased."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kerasish as keras
from tests.support.training import LABELS, assert_same_logs, classifier, fit, regressor

_rng = np.random.default_rng(0)
COLUMNS = {
    "count": _rng.integers(5, size=22),
    "flag": _rng.random(22) < 0.5,
    "grade": _rng.integers(1, 4, size=22),
    "share": _rng.integers(3, size=22).astype("float64"),
}
FRAME = pd.DataFrame(COLUMNS)
CLEAN = FRAME.to_numpy("float32")


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "mixed": lambda: FRAME,
    "nullable": FRAME.convert_dtypes,
    "a categorical": lambda: FRAME.astype({"grade": pd.CategoricalDtype([3, 2, 1])}),
    "all categorical": lambda: FRAME.astype("category"),
    "rows in a column": lambda: pd.Series(list(CLEAN)),
    "records": lambda: FRAME.to_records(index=False),
    "objects": FRAME.to_numpy,
    "decimals": lambda: np.vectorize(Decimal)(CLEAN.astype(object)),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars decimals": lambda: pl.DataFrame(COLUMNS).cast({"count": pl.Decimal(9, 2)}),
    "polars lists": lambda: pl.Series(CLEAN.tolist()),
    "csr": lambda: sparse.csr_matrix(CLEAN),
    "coo": lambda: sparse.coo_array(CLEAN.astype("int64")),
    "lil": lambda: sparse.lil_matrix(CLEAN.astype("float64")),
    "backwards": lambda: CLEAN[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned and read-only": lambda: unaligned(CLEAN),
    "nothing masked": lambda: np.ma.masked_invalid(CLEAN),
    "buffer": lambda: memoryview(CLEAN),
    **{t: lambda t=t: CLEAN.astype(t) for t in ["float16", "longdouble", ">f8", "int8", ">u8"]},
}


def train(x, y, **options):
    keras.utils.set_random_seed(0)
    model = classifier()
    options |= {"shuffle": True, "validation_split": 0.25, "class_weight": {0: 2.0}}
    logs = fit(model, x, y, batch_size=6, **options)
    return logs, model.predict(x, verbose=0), model.predict_on_batch(x)


@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
def test_every_form_trains_and_predicts_like_clean_float32(make):
    (logs, *outputs), (expected, *wanted) = train(make(), LABELS), train(CLEAN, LABELS)
    assert_same_logs(logs, expected, 1e-6)
    np.testing.assert_allclose(outputs, wanted, atol=1e-6)


@pytest.mark.parametrize("labels", [pl.Series(LABELS), pd.Series(LABELS, dtype="category")])
def test_labels_in_a_column(labels):
    assert_same_logs(train(CLEAN, labels)[0], train(CLEAN, LABELS)[0], 1e-6)


@pytest.mark.parametrize("eagerly", [False, True])
def test_sparse_targets_and_sparse_batches(eagerly, executor):
    def logs(*data, **options):
        model = classifier(loss="categorical_crossentropy", run_eagerly=eagerly)
        return fit(model, *data, class_weight={1: 3.0}, **options)

    dense = CLEAN, np.eye(3, dtype="float32")[LABELS]
    x, y = map(sparse.csr_array, dense)
    expected = logs(*dense, validation_data=dense)
    assert_same_logs(logs(x, y, validation_data=(x, y)), expected, 1e-6)
    assert_same_logs(logs(x, y, validation_split=0.2), logs(*dense, validation_split=0.2), 1e-6)
    stream = ((x, y) for _ in range(3))
    assert_same_logs(logs(stream, steps_per_epoch=1, validation_data=(x, y)), expected, 1e-6)


def test_a_sparse_matrix_is_dense_one_batch_at_a_time():
    x, y = sparse.eye(4000, 5000, format="csr", dtype="float32"), np.arange(4000) % 2
    model = keras.Sequential([keras.Input((5000,)), keras.layers.Dense(2, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    fit(model, x[:64], y[:64], epochs=1)
    tracemalloc.start()
    fit(model, x, y, epochs=1, shuffle=True, validation_split=0.2)
    model.predict(x, verbose=0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * 4000 * 5000 / 8


def test_a_bad_label_beside_a_sparse_matrix_is_named_by_its_row():
    labels = np.where(np.arange(22) == 13, 3, LABELS)
    with pytest.raises(ValueError, match=r"\(row 13\)"):
        fit(classifier(), sparse.csr_array(CLEAN), labels, batch_size=4, shuffle=True)


class TorchTensor:
    """What kerasish may use of one: it is no array, but it has a shape and turns into one."""

    def __init__(self, array):
        self._array, self.shape = array, array.shape

    def __array__(self, dtype=None, copy=None):
        return self._array


class DataLoader:
    """As in PyTorch, it has a length, starts again for each pass, and gives lists of tensors."""

    def __len__(self):
        return 3

    def __iter__(self):
        return ([TorchTensor(t[at : at + 8]) for t in (CLEAN, LABELS)] for at in (0, 8, 16))


def test_a_data_loader():
    expected = fit(classifier(), CLEAN, LABELS, batch_size=8, validation_data=(CLEAN, LABELS))
    assert_same_logs(fit(classifier(), DataLoader(), validation_data=DataLoader()), expected, 1e-6)


def spoilt(cell):
    rows = CLEAN.tolist()
    rows[17][2] = cell
    return rows


def grades(cell):
    return [row[2] for row in spoilt(cell)]


FAULTS = {
    "list": (spoilt("n/a"), "'n/a' .row 17, column 2"),
    "digits": (spoilt("3"), "'3' .row 17, column 2"),
    "objects": (np.array(spoilt("n/a"), object), "'n/a' .row 17, column 2"),
    "none": (spoilt(None), "'None' .row 17, column 2"),
    "frame": (FRAME.assign(grade=grades("n/a")), "'n/a' .row 17, column 'grade'"),
    "frame of objects": (pd.DataFrame(spoilt("?"), columns=[*COLUMNS], dtype=object), "17.*grade"),
    "categories": (FRAME.assign(grade=pd.Categorical(["low"] * 22)), "'low' .row 0, column 'gr"),
    "dates": (FRAME.assign(grade=pd.Timestamp("2020-02-03")), "2020-02-03.*column 'grade'"),
    "durations": (FRAME.assign(grade=pd.Timedelta(1, "s")), "column 'grade'"),
    "polars": (pl.DataFrame(COLUMNS | {"grade": ["low"] * 22}), "'low' .row 0, column 'grade'"),
    "polars dates": (pl.DataFrame(COLUMNS).cast({"grade": pl.Date}), "1970.*column 'grade'"),
    "masked": (np.ma.masked_invalid(spoilt(np.nan)), "masked cell' .row 17, column 2"),
    "complex": (CLEAN * 1j, "row 0, column 0"),
    "short row": (pd.Series([*CLEAN[:17], CLEAN[17, :3], *CLEAN[18:]]), r"row 17 has \(3,\)"),
    "list in a list": (spoilt([1, 2]), r"row 17: .*column 2 has \(2,\)"),
    "list in a frame": (FRAME.assign(grade=grades([1, 2])), "row 17, column 'grade'"),
}


@pytest.mark.parametrize(("x", "message"), FAULTS.values(), ids=FAULTS)
def test_a_bad_cell_or_row_is_named(x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(classifier(), x, LABELS)


def holding(array):
    model = regressor()
    model.set_weights([array, np.zeros(1)])
    return model.weights[0]


def assigned(array):
    variable = keras.Variable(np.zeros_like(array))
    variable.assign(array)
    return variable


def through_a_function(array):
    return keras.tf.function(lambda x: x)(array)


@pytest.mark.parametrize(
    "make",
    [
        keras.ops.convert_to_tensor,
        keras.Variable,
        assigned,
        holding,
        through_a_function,
        lambda array: keras.ops.reshape(array, (4, 1)),
        lambda array: keras.ops.convert_to_tensor(pd.DataFrame(array, copy=False)),
        lambda array: keras.Variable(lambda shape, dtype: array, (4, 1)),
        lambda array: keras.initializers.Constant(array)((4, 1)),
        lambda array: keras.layers.Identity()(array),
    ],
)
def test_no_array_aliases_a_weight_or_a_tensor(make, executor):
    given = np.ones((4, 1), "float32")
    value = make(given)
    given += 1
    for taken in value.numpy(), np.array(value), np.asarray(value):
        if taken.flags.writeable:
            taken += 1
    assert_array_equal(value.numpy(), np.ones((4, 1)))


def test_training_changes_no_array_of_the_users(executor):
    model, x, y = regressor(), CLEAN.copy(), CLEAN[:, :1].copy()
    given = [np.ones((4, 1), "float32"), np.ones(1, "float32")]
    model.set_weights(given)
    fit(model, x, y, epochs=1)
    taken = model.get_weights()
    kept = [array.copy() for array in taken]
    fit(model, x, y, epochs=1)
    for found, expected in zip([x, *given, *taken], [CLEAN, 1, 1, *kept], strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", ">f4", "uint8"])
@pytest.mark.parametrize(("order", "columns"), [("C", 512), ("C", 511), ("F", 512)])
def test_a_mapped_file_is_never_copied_whole(tmp_path, dtype, order, columns):
    file = np.memmap(tmp_path / "x", dtype, "w+", shape=(8000, 512), order=order)
    file[:] = np.random.default_rng(0).integers(3, size=file.shape)
    x, y = file[:, :columns], file[:, -1]

    def losses(x):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((columns,)), keras.layers.Dense(1)])
        model.compile("adam", "mse")
        return model.fit(x, y, 100, verbose=0, validation_split=0.1).history["val_loss"]

    expected = losses(np.array(x, order="C"))
    tracemalloc.start()
    found, peak = losses(x), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, expected, rtol=1e-5)
    assert peak < x.nbytes / 2


def test_a_long_frame_keeps_its_rows_and_predictions_are_the_users_own():
    values = np.random.default_rng(0).normal(size=(1003, 5)).astype("float32")
    model = keras.Sequential([keras.Input((5,)), keras.layers.Identity()])
    for x in pd.DataFrame(np.asfortranarray(values)), values:
        for eagerly in False, True:
            model.run_eagerly = eagerly
            found = model.predict(x, batch_size=len(x), verbose=0)
            assert_array_equal(found, values)
            assert found.flags.writeable and not np.shares_memory(found, x)
