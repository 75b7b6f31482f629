"""An array's `flags`."""

from typing import TYPE_CHECKING, Any

from . import _core

if TYPE_CHECKING:
    from ._array import ndarray

_SHOWN = "c_contiguous", "f_contiguous", "owndata", "writeable", "aligned"
_LETTERS = {name[0]: name for name in _SHOWN}


class Flags:
    """Most are those of its ghost."""

    __slots__ = ("_array",)

    def __init__(self, array: "ndarray") -> None:
        self._array = array

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        view = self._array._view
        if name == "owndata":
            return self._array.base is None
        has_gaps = bool(view.part) and view.size > 1 and name != "aligned"
        return getattr(view.ghost.flags, name) and not has_gaps

    @property
    def writeable(self) -> bool:
        return self._array._view.is_writeable

    @writeable.setter
    def writeable(self, wanted: bool) -> None:
        array = self._array
        if array._is_scalar or bool(wanted) == self.writeable:
            return
        if wanted and array.base is not None:
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        _core.become(array, _core.read_only(array, not wanted))

    def __getitem__(self, key: str) -> Any:
        return getattr(self, _LETTERS.get(key.lower(), key.lower()))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, _LETTERS.get(key.lower(), key.lower()), value)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {self[name]}\n" for name in _SHOWN)
