"""Notices when code that a session will not run again relies on a rank that is only a guess."""

import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import PurePath
from traceback import walk_stack
from typing import Any

from kerasish.core.context import context
from kerasish.core.errors import PACKAGE_FOLDER


class Unranked(tuple[Any, ...]):
    """The `dims` of a tensor of unknown rank, which passes for a scalar until it is fed.

    A Keras op that believes this may record nothing, as `sum` and `transpose` do for a scalar.
    """

    is_believed = False

    def __len__(self) -> int:
        if context.trace and context.trace.is_graph_mode:
            files = (frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe()))
            ours = takewhile(lambda file: file.startswith(PACKAGE_FOLDER), files)
            callers = {
                PurePath(file).relative_to(PACKAGE_FOLDER) for file in ours if file != __file__
            }
            # `tf` looks after its own calls, and a tensor only shows its shape.
            if not any(path.parts[0] == "tf" for path in callers):
                self.is_believed |= any(path.stem != "tensor" for path in callers)
        return 0

    def __iter__(self) -> Iterator[Any]:
        return iter(range(len(self)))
