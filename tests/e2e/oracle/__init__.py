"""What a program must give: NumPy's answer, with the documented differences and an error bound.

The program's text is run by Python itself, on arrays that carry the bound. It shares no code with
Kiln's own parser or type rules.
"""

from .program import evaluate
from .values import Value, cast, wrong_elements

__all__ = ["Value", "cast", "evaluate", "wrong_elements"]
