"""`Config`: a program's own named values."""

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

from kerasish.serialization import serialize


class Config(MutableMapping[str, Any]):
    """A mapping whose entries are attributes too, and which can be frozen."""

    _entries: dict[str, Any]
    frozen: bool

    def __init__(self, **kwargs: Any) -> None:
        vars(self).update(_entries=kwargs, frozen=False)

    def freeze(self) -> None:
        """Refuses every change from now on."""
        vars(self)["frozen"] = True

    def unfreeze(self) -> None:
        """Allows changes again."""
        vars(self)["frozen"] = False

    def as_dict(self) -> dict[str, Any]:
        """A copy of the entries."""
        return dict(self._entries)

    def to_json(self) -> str:
        """The entries as JSON, with objects as their configs."""
        return json.dumps(serialize(self._entries))

    def _writable(self) -> dict[str, Any]:
        if self.frozen:
            raise ValueError("This Config is frozen. Call `unfreeze()` before changing it.")
        return self._entries

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_entries", ()):
            raise AttributeError(f"This Config has no entry {name!r}.")
        return self._entries[name]

    def __getitem__(self, name: str) -> Any:
        return self._entries[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._writable()[name] = value

    def __delitem__(self, name: str) -> None:
        del self._writable()[name]

    __setattr__, __delattr__ = __setitem__, __delitem__

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<Config {self._entries}>"
