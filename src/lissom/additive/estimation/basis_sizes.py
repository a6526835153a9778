"""`k="auto"`: bases that double until they no longer limit the fit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from lissom.additive.diagnostics.basis_checks import BasisChecks
from lissom.additive.diagnostics.checked_rows import every_row
from lissom.additive.fitted_model import FittedModel
from lissom.additive.frame.model_frame import ModelFrame
from lissom.errors import DataError, held_back, warn
from lissom.smooths.request import Size
from lissom.terms.smooth_spec import SmoothSpec

# A margin: the number of its smooth among all the formulas', and its own in that smooth.
_Place: TypeAlias = tuple[int, int]
Fitter: TypeAlias = Callable[[ModelFrame], FittedModel]

_LEAST_GAIN = 2.0  # in AIC
_ROOMY = 0.5  # a curve with less than this share of its degrees of freedom is set by its penalty
_SAME_NOISE = 0.8  # a ratio of deviances
_RARE = 0.001  # a p-value for a pattern in the residuals
_MOST_COLUMNS = 2_000  # of one smooth, at all levels of its `by`, unless each has few
_FEW_COLUMNS = 40
_ROWS_PER_COLUMN = 3


def _with_sizes(frame: ModelFrame, sizes: Mapping[_Place, int]) -> ModelFrame:
    """Margins that grow and have no size yet take their default."""

    def sized(number: int, spec: SmoothSpec) -> SmoothSpec:
        margins = (
            replace(margin, k=(sizes.get((number, j), margin.k[0]), *margin.k[1:]), grows=False)
            for j, margin in enumerate(spec.margins)
        )
        return replace(spec, margins=tuple(margins))

    each = iter([sized(*pair) for pair in enumerate(frame.specification.all_smooths)])
    smooths = tuple(tuple(next(each) for _ in own) for own in frame.specification.smooths)
    return replace(frame, specification=replace(frame.specification, smooths=smooths))


@dataclass(frozen=True, eq=False)
class _Trial:
    fit: FittedModel
    sizes: Mapping[_Place, int]  # those that have grown
    warnings: list[str]

    @property
    def frame(self) -> ModelFrame:
        assert self.fit.frame
        return self.fit.frame

    def label(self, place: _Place) -> str:
        return list(self.frame.sizes)[place[0]]

    def sizes_beside(self, place: _Place) -> list[Size | None]:
        return self.frame.sizes[self.label(place)]

    def size(self, place: _Place) -> Size | None:
        return self.sizes_beside(place)[place[1]]

    def labels(self, place: _Place) -> list[str]:
        """The labels of the parts that share this basis."""
        specs = dict(zip(self.frame.sizes, self.frame.specification.all_smooths, strict=True))
        own = self.label(place)
        linked = [label for label, spec in specs.items() if spec.id and spec.id == specs[own].id]
        return [part.label for part in self.fit.model.parts_named(linked or [own])]

    def fullness(self, place: _Place) -> float:
        """The largest share of its degrees of freedom that any of its curves uses."""
        parts = map(self.fit.model.part, self.labels(place))
        each = (self.fit.solution.edf[p.beta].reshape(-1, p.placed.term.width) for p in parts)
        return max(float(edf.mean(axis=1).max()) for edf in each)

    def doubled(self, place: _Place, k: int) -> int:
        """Twice k, or as near as the data and the limits allow."""
        size, term = self.size(place), self.fit.model.part(self.labels(place)[0]).placed.term
        assert size
        most = min(_MOST_COLUMNS, self.fit.n_obs / _ROWS_PER_COLUMN) / term.copies
        most = max(most, min(_FEW_COLUMNS, self.fit.n_obs / _ROWS_PER_COLUMN / term.copies))
        return max(min(2 * k, size.most, int(most * size.k / (term.width + 1))), k)

    def gain_over(self, smaller: "_Trial") -> float:
        """The fall in AIC, which estimates that in the error of prediction."""
        new, old = self.fit, smaller.fit
        fit = 2 * (new.log_likelihood - old.log_likelihood)
        if math.isnan(fit):
            fit = (old.deviance - new.deviance) / new.scale
        return fit - 2 * (new.edf - old.edf)

    def patterned(self) -> set[str]:
        """The parts along whose variables the residuals still show a pattern."""
        checks = BasisChecks(self.fit, self.fit.training_rows.sample())
        for rows in every_row(self.fit):
            checks.add(rows)
        table = checks.findings()[0]
        return {term for term, p in zip(table["term"], table["p_value"], strict=True) if p < _RARE}


@dataclass(eq=False)
class _Growth:
    frame: ModelFrame
    fitter: Fitter
    failed: dict[_Place, tuple[object, float]] = field(default_factory=dict)

    def trial(self, sizes: Mapping[_Place, int]) -> _Trial:
        with held_back() as warnings:
            return _Trial(self.fitter(_with_sizes(self.frame, sizes)), sizes, warnings)

    def grown(self, best: _Trial, place: _Place, tries: int) -> _Trial | None:
        """The first of so many doublings that is clearly better."""
        size = best.size(place)
        assert size
        k = size.k
        for _ in range(tries):
            if k == (k := best.doubled(place, k)):
                break
            try:
                trial = self.trial({**best.sizes, place: k})
            except DataError:  # the model has reached a limit of size
                break
            if trial.fit.converged >= best.fit.converged and trial.gain_over(best) > _LEAST_GAIN:
                return trial
        return None

    def doubled_in_turn(self, best: _Trial, places: list[_Place]) -> _Trial:
        """Margins double in turn, until none gains."""
        specs, before = self.frame.specification.all_smooths, None
        while before is not best:
            before = best
            for place in places:
                is_curve = len(specs[place[0]].call.arguments) == 1
                if (is_curve and best.fullness(place) < _ROOMY) or self._has_failed(best, place):
                    continue
                if larger := self.grown(best, place, 1):
                    best = larger
                else:
                    self.failed[place] = best.sizes_beside(place), best.fit.deviance
        return best

    def _has_failed(self, best: _Trial, place: _Place) -> bool:
        """Whether doubling gained nothing when the smooth was the same, and the noise nearly so."""
        sizes, deviance = self.failed.get(place, (None, 0.0))
        return sizes == best.sizes_beside(place) and not best.fit.deviance < _SAME_NOISE * deviance


def grow_bases(frame: ModelFrame, fitter: Fitter) -> FittedModel:
    """A wiggle too fine for twice the basis is found in the residuals, and pursued further."""
    search = _Growth(frame, fitter)
    best = search.trial({})
    asked = [
        (number, j)
        for number, spec in enumerate(frame.specification.all_smooths)
        for j, margin in enumerate(spec.margins)
        if margin.grows and best.size((number, j))
    ]
    ids = [spec.id or number for number, spec in enumerate(frame.specification.all_smooths)]
    places = [place for place in asked if ids.index(ids[place[0]]) == place[0]]
    while True:
        best = search.doubled_in_turn(best, places)
        patterned = best.patterned() if places else set()
        suspects = (place for place in places if patterned.intersection(best.labels(place)))
        if not (larger := next(filter(None, (search.grown(best, p, 3) for p in suspects)), None)):
            return _reported(best, asked)
        best = larger


def _reported(best: _Trial, places: list[_Place]) -> FittedModel:
    labels = dict.fromkeys(map(best.label, places))
    chosen = {label: tuple(s.k if s else 0 for s in best.frame.sizes[label]) for label in labels}
    taken = (
        f"k={own[0] if len(own) == 1 else f'c{own}'} for {label}" for label, own in chosen.items()
    )
    notes = [f'k="auto" took {", ".join(taken)}.'] if chosen else []
    for place in places:
        size = best.size(place)
        assert size
        if size.most > size.k == best.doubled(place, size.k) and best.fullness(place) > 0.9:
            doubt = f'k="auto" stopped at its limit for {best.label(place)}, which may need more.'
            notes.append(doubt)
            best.warnings.append(doubt)
    for message in dict.fromkeys(best.warnings):
        warn(message)
    return replace(best.fit, notes=(*best.fit.notes, *dict.fromkeys(notes)), chosen_k=chosen)
