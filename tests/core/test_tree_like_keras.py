"""`tree` against Keras's, for results and for what both refuse."""

from collections import OrderedDict, namedtuple

import keras
import pytest

from kerasish import tree

Point = namedtuple("Point", "x y")
NESTED = {"b": [1, (2, None)], "a": Point([3], 4)}


def visits(t, top_down):
    seen = []
    t.traverse(lambda part: seen.append(repr(part)), [1, (2, [3])], top_down)
    return seen


CALLS = [
    lambda t: t.lists_to_tuples(NESTED),
    lambda t: t.map_structure(str, NESTED, none_is_leaf=False),
    lambda t: t.map_structure(max, [None], [1], none_is_leaf=False),
    lambda t: t.map_structure(str),
    lambda t: t.map_shape_structure(str, [(1, None), [2, 3], {"a": ()}, 5, [(1,), None]]),
    lambda t: t.traverse(lambda part: t.MAP_TO_NONE if part == (2, None) else None, NESTED),
    lambda t: t.traverse(lambda part: len(part) if type(part) is list else None, NESTED, False),
    lambda t: [visits(t, True), visits(t, False)],
    lambda t: t.assert_same_structure({"a": [1]}, OrderedDict(a=[None])),
    lambda t: t.assert_same_structure([1], (1,)),
    lambda t: t.assert_same_structure(Point(1, 2), (1, 2)),
    lambda t: t.assert_same_structure([1, []], [1]),
    lambda t: t.assert_same_structure(1, [1]),
    lambda t: t.map_structure_up_to([None, None], str, ([1], [2])),
]


@pytest.mark.parametrize("call", CALLS)
def test_like_keras(call):
    try:
        expected = call(keras.tree)
    except ValueError:
        with pytest.raises(ValueError, match="structure"):
            call(tree)
    else:
        assert call(tree) == expected


def test_map_structure_up_to_stops_at_the_shallow_leaves():
    found = tree.map_structure_up_to({"a": [None, 0]}, max, {"a": [[1], 2]}, {"a": [[0, 5], 3]})
    assert found == {"a": [[1], 3]}
