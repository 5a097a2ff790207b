"""Merges groups that loop over the same shape, and puts the result in order.

This is what makes a bias and an activation the epilogue of a matrix product, and an optimizer's
update the epilogue of a weight's gradient.
"""

from collections import defaultdict
from itertools import pairwise
from typing import Any

from kerasish.core.graph import Graph, Node
from kerasish.executors.native.grouping import Group

# A larger kernel runs out of registers, and is slow to compile.
_LARGEST_COST = 240
_MOST_READS = 24
# How many groups the search for a cycle may visit, so that deep graphs take linear time.
_LONGEST_SEARCH = 200


class _Dependencies:
    """Which groups must run before which, kept free of cycles while groups merge."""

    def __init__(self, graph: Graph, groups: list[Group]) -> None:
        self.owner = {group.roots[0]: group for group in groups}
        self.overwrites = {new: old for old, new in graph.updates.items()}
        self.before: dict[Group, set[Group]] = {group: set() for group in groups}
        self.after: dict[Group, set[Group]] = {group: set() for group in groups}
        # Sorting by rank is always a legal order. Tuples leave room between any two.
        self.rank: dict[Group, tuple[int, ...]] = {g: (n,) for n, g in enumerate(groups)}
        self.merges = 0
        writers = {old: self.owner[new] for old, new in graph.updates.items() if new.spec.size}
        effects = [self.owner[effect] for effect in graph.effects]
        for group in groups:
            for node in group.reads:
                if node in self.owner:
                    self._order(self.owner[node], group)
                elif node in writers:
                    self._order(group, writers[node])
        for earlier, later in pairwise(effects):
            self._order(earlier, later)
        for writer in writers.values():
            # No variable changes until every check has passed.
            self.rank[writer] = (len(groups), *self.rank[writer])
            for effect in effects[-1:]:
                self._order(effect, writer)

    def _order(self, earlier: Group, later: Group) -> None:
        self.after[earlier].add(later)
        self.before[later].add(earlier)

    def ranked(self) -> list[Group]:
        return sorted(self.rank, key=self.rank.__getitem__)

    def _fit(self, a: Group, b: Group) -> bool:
        """Whether one loop nest can do the work of both, element by element."""
        if a.dims != b.dims or a.is_alone or b.is_alone:
            return False
        both_sum = (a.contraction or a.folded) and (b.contraction or b.folded)
        if both_sum and (a.contraction or a.folded != b.folded):
            return False
        if a.cost + b.cost > _LARGEST_COST or len(a.reads | b.reads) > _MOST_READS:
            return False
        return all(
            reader.reads.get(root, True) and reader.reads.get(self.overwrites.get(root, root), True)
            for writer, reader in ((a, b), (b, a))
            for root in writer.roots
        )

    def _between(self, early: Group, late: Group) -> set[Group] | None:
        """The groups between the two that wait for `early`; `None` if `late` waits for one."""
        found: set[Group] = set()
        pending, limit = [early], self.rank[late]
        while pending:
            for group in self.after[pending.pop()] - found:
                if self.rank[group] < limit:
                    if late in self.after[group] or len(found) > _LONGEST_SEARCH:
                        return None
                    found.add(group)
                    pending.append(group)
        return found

    def merge(self, a: Group, b: Group) -> None:
        """Makes the two one, if that is legal. `owner` knows which of them remains."""
        if a is b or not self._fit(a, b):
            return
        early, late = sorted((a, b), key=self.rank.__getitem__)
        if (delayed := self._between(early, late)) is None:
            return
        self.merges += 1
        for place, group in enumerate(sorted(delayed, key=self.rank.__getitem__)):
            self.rank[group] = (*self.rank[late], -self.merges, place)
        del self.rank[early]
        for edges, reverse in (self.before, self.after), (self.after, self.before):
            for group in edges.pop(early):
                reverse[group].remove(early)
                if group is not late:
                    reverse[group].add(late)
                    edges[late].add(group)
        late.roots = sorted(early.roots + late.roots, key=lambda root: root.order)
        self.owner.update(dict.fromkeys(early.roots, late))
        late.reads = {
            node: early.reads.get(node, True) and late.reads.get(node, True)
            for node in early.reads | late.reads
            if self.owner.get(node) is not late
        }
        late.cost += early.cost
        late.contraction = late.contraction or early.contraction
        late.folded = late.folded or early.folded

    def schedule(self) -> list[Group]:
        """Each group at the place of its first node, after whatever it still waits for."""

        def place(group: Group) -> int:
            return (group.contraction or group.roots[0]).order

        done: dict[Group, None] = {}
        pending = sorted(self.rank, key=place, reverse=True)
        while pending:
            if waiting := [group for group in self.before[pending[-1]] if group not in done]:
                pending += sorted(waiting, key=place, reverse=True)
            else:
                done[pending.pop()] = None
        for group in done:
            group.after = self.before[group]
        return list(done)


def merge(graph: Graph, groups: list[Group]) -> list[Group]:
    """The kernels of `graph`, in the order in which they run."""
    state = _Dependencies(graph, groups)
    owner = state.owner
    for root, reads in [(group.roots[0], list(group.reads)) for group in state.ranked()]:
        for node in reads:
            if node in owner:
                state.merge(owner[node], owner[root])
    # Then siblings: groups that can share a load, and scalars, whose main cost is the call.
    earlier: dict[Any, list[Node]] = defaultdict(list)
    for group in state.ranked():
        root = group.roots[0]
        if group.contraction or group.is_alone:
            continue
        for key in [n for n, aligned in group.reads.items() if aligned] if group.dims else [None]:
            for sibling in earlier[key][-3:]:
                state.merge(owner[sibling], owner[root])
            earlier[key].append(root)
    return state.schedule()
