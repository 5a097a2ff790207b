"""Small real data sets that ship with the package. `README.md` beside them has the credits."""

from typing import TYPE_CHECKING

from kerasish.lazy import load_on_first_use

if TYPE_CHECKING:
    from kerasish.datasets import digits, iris
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
