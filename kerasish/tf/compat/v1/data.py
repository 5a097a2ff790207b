"""`tf.data`, with the iterators whose `get_next` gives a session a new element at each run."""

from typing import Any
from weakref import WeakKeyDictionary

from kerasish import tf, tree
from kerasish.core.context import recording_into
from kerasish.core.primitives.host import HostCall
from kerasish.tf.compat.v1.graphs import recording_graph
from kerasish.tf.compat.v1.operations import placeholder


def __getattr__(name: str) -> Any:
    return getattr(tf.data, name)


class Iterator:
    """A place in `dataset` for each session. Running `initializer` goes back to the start."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._graph = dataset, recording_graph("make_one_shot_iterator")
        self._places: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

        def restart(run: Any) -> list[Any]:
            session = run.session
            HostCall(lambda: self._places.pop(session, None) and None)()
            return []

        self.initializer = self._graph.add("MakeIterator", None, restart)

    def get_next(self) -> Any:
        """Tensors for the next element. At the end, a run raises `tf.errors.OutOfRangeError`."""
        with recording_into(None):
            specs = self._dataset.element_spec
        element = tree.map_structure(
            lambda x: placeholder(x.dtype, x.shape, "IteratorGetNext"), specs
        )
        self._graph.suppliers.append((tuple(tree.flatten(element)), self._advance))
        return element

    def _advance(self, session: Any) -> list[Any]:
        if session not in self._places:
            self._places[session] = iter(self._dataset)
        return tree.flatten(self._places[session].get_next())


make_one_shot_iterator = make_initializable_iterator = Iterator
# They were methods too, which only a program that imports this module can want.
for _name in "make_one_shot_iterator", "make_initializable_iterator":
    setattr(tf.data.Dataset, _name, lambda dataset: Iterator(dataset))
