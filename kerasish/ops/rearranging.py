"""Splits, reorders and merges axes by name, in the notation of einops."""

import math
import re
from collections import Counter
from functools import lru_cache
from typing import Any

from kerasish.core import Size, Tensor, convert
from kerasish.core.arithmetic import as_dims, reshape, transpose
from kerasish.core.shapes import can_match

_NAME = r"\w+|\.\.\."


@lru_cache(maxsize=256)
def _parsed(pattern: str, rank: int) -> list[list[list[str]]]:
    """For each side, the names that make up each axis."""
    if not re.fullmatch(r"(?:[\w. ]|\([\w. ]*\))*->(?:[\w. ]|\([\w. ]*\))*", pattern):
        raise ValueError(f'Received {pattern=}, but expected one like "b (h w) c -> b c h w".')
    axes = rf"\(.*?\)|{_NAME}"
    spare = rank + 1 - len(re.findall(axes, pattern.split("->")[0]))
    spelled = pattern.replace("...", " ".join(f" _dots{n} " for n in range(spare)))
    before, after = (
        [
            [name for name in re.findall(_NAME, axis) if name != "1"]
            for axis in re.findall(axes, side)
        ]
        for side in spelled.split("->")
    )
    old, new = (Counter(name for axis in side for name in axis) for side in (before, after))
    if old != new or max(old.values(), default=1) > 1:
        raise ValueError(f"In the pattern {pattern!r}, each name must occur once on each side.")
    if len(before) != rank:
        raise ValueError(f"The pattern {pattern!r} takes {len(before)} axes, but received {rank}.")
    return [before, after]


def rearrange(tensor: Any, pattern: str, **axes_lengths: Any) -> Tensor:
    """`tensor` laid out as in `"b (h w) c -> b c h w"`, given enough lengths to split its axes."""
    x = convert(tensor)
    before, after = _parsed(pattern, x.ndim)
    names = [name for axis in before for name in axis]
    sizes: dict[str, Size] = {name: as_dims(size)[0] for name, size in axes_lengths.items()}
    if unused := sizes.keys() - names:
        raise ValueError(f"Received lengths for {sorted(unused)}, which {pattern!r} does not name.")
    for axis, size in zip(before, x.dims, strict=True):
        known = math.prod(sizes.get(name, 1) for name in axis)
        unknown = [name for name in axis if name not in sizes]
        if len(unknown) > 1 or not can_match(size % known if unknown else size - known, 0):
            raise ValueError(
                f"Cannot split an axis of size {size} into {axis} with the lengths {axes_lengths}. "
                "Give lengths that divide it, for all of these names but one."
            )
        sizes |= dict.fromkeys(unknown, size // known)
    x = reshape(x, [sizes[name] for name in names])
    x = transpose(x, [names.index(name) for axis in after for name in axis])
    return reshape(x, [math.prod(sizes[name] for name in axis) for axis in after])
