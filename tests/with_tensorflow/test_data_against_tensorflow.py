"""The table of pipelines, and the file readers, against real TensorFlow."""

import pytest

from kerasish import tf, tree
from tests.data.pipelines import cases, listed

real = pytest.importorskip("tensorflow")
OURS, THEIRS = cases(tf), cases(real)


def dtypes(dataset):
    return [spec.dtype.name for spec in tree.flatten(dataset.element_spec)]


@pytest.mark.parametrize("name", OURS)
def test_the_table_holds_for_tensorflow(name):
    make, elements, cardinality = THEIRS[name]
    theirs, ours = make(), OURS[name][0]()
    assert listed(theirs) == elements
    assert theirs.cardinality() == cardinality
    assert dtypes(ours) == dtypes(theirs)
    for a, b in zip(*(tree.flatten(d.element_spec) for d in (ours, theirs)), strict=True):
        assert b.shape.is_compatible_with(list(a.shape))


def test_files(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(b'a,b,c,d\r\n1,"x, ""y""",0.5,3000000000\r\n,z,,1\r\n3,"two\nlines",1e3,2\r\n')
    for read in (
        lambda data: data.TextLineDataset(str(path)),
        lambda data: data.experimental.CsvDataset(
            str(path), [[7], 0.0], header=True, select_cols=[0, 2]
        ),
        lambda data: data.experimental.make_csv_dataset(
            str(path), 2, label_name="a", num_epochs=2, shuffle=False
        ),
    ):
        assert listed(read(tf.data)) == listed(read(real.data))
        assert dtypes(read(tf.data)) == dtypes(read(real.data))
