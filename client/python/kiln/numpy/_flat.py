"""An array's elements in C order, as `flat` gives them."""

from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike, NDArray

from ._native import NATIVE

if TYPE_CHECKING:
    from ._array import ndarray


class Flat:
    def __init__(self, base: "ndarray") -> None:
        self.base, self.index = base, 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> "Flat":
        return self

    def __next__(self) -> "ndarray":
        if self.index == len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def __getitem__(self, index: Any) -> "ndarray":
        return self.base.reshape(-1)[index].copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        """As in NumPy, the values are repeated or cut short to fit."""
        base, values = self.base, NATIVE["asarray"](value, self.base.dtype, device=self.base.device)
        values, is_view = values.reshape(-1), base.flags.c_contiguous
        line = base.reshape(-1) if is_view else base.flatten()
        if values.size == 1:
            line[index] = values[0]
        elif values.size:
            chosen = line[index]
            if not chosen.ndim:
                raise ValueError("Error setting single item of array.")
            repeated = values[NATIVE["arange"](chosen.size, device=base.device) % values.size]
            line[index] = repeated.reshape(chosen.shape)
        if not is_view:
            base[...] = line.reshape(base.shape)

    def copy(self) -> "ndarray":
        return self.base.flatten()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.copy().__array__(dtype, copy)
