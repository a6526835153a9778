"""The unpenalised bases that a formula may call, such as `poly(x, 3)`."""

from collections.abc import Callable
from dataclasses import dataclass

from lissom.bases.basis import Basis
from lissom.formula.syntax import Call, Node
from lissom.terms.training import Training


@dataclass(frozen=True)
class FixedBasis:
    """`variables` picks a call's covariates. `build` gets the call and those variables' keys."""

    variables: Callable[[Call], list[Node]]
    build: Callable[[Call, tuple[str, ...], Training], Basis]


FIXED_BASES: dict[str, FixedBasis] = {}
