"""Newton's method within a box, for criteria that go flat as a log smoothing parameter runs off."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from lissom.fitting.criteria import Evaluation
from lissom.fitting.curvature import Overshoots
from lissom.fitting.status import Status
from lissom.linalg.factorisation import NotPositiveDefinite
from lissom.records import Array

_PLAIN_STEPS = 24
_SETTLING_STEPS = 4  # on each side of a leap
_MOST_LEAPS = 22
_IDLE_LEAPS = 3  # that gain nothing, after which only rounding keeps a search going
_LONGEST_STEP = 5.0
_FLAT = 1e-8
_UNRESOLVED = 2e-7  # twice the gain that may be left where no step can be seen to gain


@dataclass(frozen=True, eq=False)
class Minimum:
    """`value`, `gradient` and `hessian` include the added quadratic."""

    evaluation: Evaluation
    value: float
    gradient: Array
    hessian: Array
    status: Status
    promised: float = 0.0  # by the last step, at the iteration limit


def _direction(
    gradient: Array, hessian: Array, n_smoothing: int, felt: float
) -> tuple[Array, Array]:
    """Newton's step with the eigenvalues made positive (Wood 2011), and a bolder one.

    Where the criterion is like a + b·exp(∓x), Newton's steps all have length one. The bolder step
    goes at once to where it is flat or, coming from there, to where its slope is `felt`. Nor is it
    shortened for the sake of one parameter that would go too far.
    """
    curvature = hessian.diagonal()
    scale = 1 / np.sqrt(np.maximum(np.abs(curvature), 0.1 * np.abs(gradient)))
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    step = -scale * (vectors @ ((scale * gradient) @ vectors / np.maximum(np.abs(values), 1e-7)))
    bold = step
    if (longest := np.abs(step).max()) > _LONGEST_STEP:
        bold, step = step.clip(-_LONGEST_STEP, _LONGEST_STEP), step * (_LONGEST_STEP / longest)
    size = np.abs(gradient)
    creeping = (size < 0.03) & (np.abs(np.abs(curvature) - size) < 0.12 * size)
    creeping[n_smoothing:] = False
    if not creeping.any():
        return step, bold
    leaps = np.log(np.where(curvature > 0, 2 * size / _FLAT, felt / size))
    return step, np.where(creeping, -np.sign(gradient) * np.maximum(leaps, 1), bold)


@dataclass(frozen=True, eq=False)
class _Descent:
    """The arguments of `minimise`."""

    evaluate: Callable[[Array], Evaluation]
    first: Evaluation
    lowest: Array
    highest: Array
    added: Array
    share: float
    least: float

    def _value(self, evaluation: Evaluation) -> float:
        away = evaluation.x - self.first.x
        return evaluation.value + away @ self.added @ away / 2

    def at(self, x: Array) -> Evaluation:
        return self.evaluate(np.minimum(np.maximum(x, self.lowest), self.highest))

    def steps(self, current: Evaluation, most: int) -> Minimum:
        first, added, value, felt = self.first, self.added, self._value(current), 0.1
        noise = 1e-14 * (abs(first.value) + first.floor / first.unit * 1e14)
        overshoots = Overshoots(first)
        for _ in range(most):
            x = current.x
            gradient, hessian = current.known_derivatives
            gradient, hessian = gradient + added @ (x - first.x), hessian + added
            # On a plateau the gradient is tiny, but it shows a way down if it is concave there.
            moving = np.abs(gradient) > np.where(hessian.diagonal() > 0, _FLAT, 1e-11)
            moving &= np.where(gradient > 0, x > self.lowest, x < self.highest)
            if not moving.any():
                return Minimum(current, value, gradient, hessian, "converged")
            n_smoothing = int(moving[: current.criterion.n_free].sum())
            stiffened = overshoots.stiffened(x, gradient, hessian)[moving][:, moving]
            plain, bold = _direction(gradient[moving], stiffened, n_smoothing, felt)
            promised = -float(gradient[moving] @ plain)
            tolerance = max(self.least, self.share * (first.value - value))
            if promised < tolerance and (hessian.diagonal()[moving] > 0).all():
                return Minimum(current, value, gradient, hessian, "converged")
            shorter = (plain / 2**j for j in range(1, 12))
            for step in chain([plain] if bold is plain else [bold, plain], shorter):
                trial_x = x.copy()
                trial_x[moving] += step
                try:
                    trial = self.at(trial_x)
                except NotPositiveDefinite:
                    continue
                trial_value = self._value(trial)
                if trial_value <= value + noise:
                    break
            else:
                is_noise = promised < _UNRESOLVED + 100 * noise + 2 * current.rounding
                return Minimum(
                    current, value, gradient, hessian, "converged" if is_noise else "no progress"
                )
            # After a step this short, what remains is of the order of its square.
            finished = np.abs(bold).max() < 1e-2 and promised * np.abs(bold).max() ** 2 < tolerance
            stuck = promised < noise and trial_value >= value and np.abs(bold).max() < 2
            if stuck or (finished and step is plain):
                return Minimum(trial, trial_value, gradient, hessian, "converged")
            current, value = trial, trial_value
            felt /= 1 if step is bold else 30  # the leap may have passed a shallow minimum
        return Minimum(current, value, gradient, hessian, "iteration limit", promised)


def minimise(
    evaluate: Callable[[Array], Evaluation],
    first: Evaluation,
    lowest: Array,
    highest: Array,
    added: Array | None = None,
    share: float = 0.0,
    least: float = 1e-10,
) -> Minimum:
    """Minimises the criterion plus ½ (x - x₀)' added (x - x₀), from x₀ = first.x.

    It may stop once a step promises less than a `share` of what has been gained, or than `least`.
    Newton's method crawls along a narrow curved valley, as where two variances trade off. A search
    that lasts therefore leaps on in the direction of its last steps.
    """
    added = np.zeros((len(first.x), len(first.x))) if added is None else added
    descent = _Descent(evaluate, first, lowest, highest, added, share, least)
    found, reach, values = descent.steps(first, _PLAIN_STEPS), 1.0, []
    for _ in range(_MOST_LEAPS):
        if found.status != "iteration limit":
            break
        values.append(found.value)
        gained = values[-1 - _IDLE_LEAPS] - found.value if len(values) > _IDLE_LEAPS else np.inf
        if gained + found.promised < _UNRESOLVED:
            return replace(found, status="converged")
        earlier, found = found.evaluation.x, descent.steps(found.evaluation, _SETTLING_STEPS)
        heading, reach = found.evaluation.x - earlier, reach / 2
        if found.status == "iteration limit" and heading.any():
            with suppress(NotPositiveDefinite):
                ahead = found.evaluation.x + 2 * reach * heading / np.abs(heading).max()
                other = descent.steps(descent.at(ahead), _SETTLING_STEPS)
                if other.value < found.value:
                    found, reach = other, min(4 * reach, _LONGEST_STEP)
    return found
