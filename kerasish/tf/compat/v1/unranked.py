"""Notices when code that a session will not run again relies on a rank that is only a guess."""

import re
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import PurePath
from traceback import walk_stack
from typing import Any

from kerasish.core.context import context
from kerasish.core.errors import PACKAGE_FOLDER

_MEASURES = re.compile(r"shape|size|ndim|\w+_like")


class Unranked(tuple[Any, ...]):
    """The `dims` of a tensor of unknown rank, which passes for a scalar until it is fed.

    A Keras op that believes this may record nothing, as `sum` and `transpose` do for a scalar.
    """

    is_believed = False

    def __len__(self) -> int:
        if context.trace and context.trace.is_graph_mode:
            codes = (frame.f_code for frame, _ in walk_stack(sys._getframe()))
            ours = takewhile(lambda code: code.co_filename.startswith(PACKAGE_FOLDER), codes)
            callers = [
                (PurePath(code.co_filename).relative_to(PACKAGE_FOLDER), code.co_name)
                for code in ours
                if code.co_filename != __file__
            ]
            # `tf` looks after its own calls, and a tensor only shows its shape.
            if not any(path.parts[0] == "tf" for path, _ in callers):
                self.is_believed |= any(path.stem != "tensor" for path, _ in callers)
                is_shown = callers[-1:] == [(PurePath("core/tensor.py"), "shape")]
                if callers and not is_shown and _MEASURES.fullmatch(name := callers[-1][1]):
                    # Its result would not depend on the tensor, so no run could notice.
                    raise ValueError(
                        f"`{name}` was given a tensor of unknown rank. Give its placeholder a "
                        "`shape`, or use `tf.shape`, `tf.size`, `tf.rank` or `tf.zeros_like`."
                    )
        return 0

    def __iter__(self) -> Iterator[Any]:
        return iter(range(len(self)))
