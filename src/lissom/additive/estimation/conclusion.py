"""Posterior to fit, with notes and warnings of whatever makes it doubtful."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from lissom.additive.backfitting.local_curves import local_parts
from lissom.additive.digest import derived_columns
from lissom.additive.estimation.separation import separation_warning
from lissom.additive.fitted_model import FittedModel
from lissom.additive.frame.model_frame import ModelFrame
from lissom.additive.frame.series import described
from lissom.errors import DataError, listing, warn
from lissom.families import Family
from lissom.fitting.solution import Solution
from lissom.fitting.status import ADVICE
from lissom.terms.building import Built
from lissom.terms.model import Model

Kind = TypeVar("Kind", bound=FittedModel)
# In degrees of freedom for each row. Several predictors may together have more than one.
_LEAST_RESIDUAL_SHARE, _MOST_TERM_SHARE = 0.01, 0.8


def aliasing_notes(model: Model, solution: Solution) -> list[str]:
    names = []
    for part in model.parts.values() if len(solution.aliased) else ():
        own = [j - part.beta.start for j in solution.aliased if j in range(model.size)[part.beta]]
        if part.placed.term.kind == "parametric":
            names += [part.placed.term.names[j] for j in own]
        elif own:
            names.append(f"{len(own)} unpenalised column(s) of {part.label}")
    if not names:
        return []
    return [f"Aliased with earlier columns, so held at zero: {listing(names, 20)}."]


def _require_off_floors(fit: FittedModel) -> None:
    """A scale that its floor holds up leaves the other parameters, and every interval, wrong."""
    for k, floor in fit.family.floors.items():
        rows = fit.training_rows.sample()
        if np.median(fit.link_at(rows.columns, len(rows))[k]) < np.log(floor / 100):
            raise DataError(
                f"{fit.response.label!r} varies by less than the {fit.family.name} family's least "
                f"scale, {floor:.2g}. Multiply it by a power of ten, or give the family a lower b."
            )


def _saturation_notes(model: Model, family: Family, solution: Solution) -> list[str]:
    """A random term may have an effect for each row, and then take all of the residuals' variance.

    That can be the answer of REML. For GCV or a modelled spread, it is only a perfect fit's pull.
    """
    if solution.residual_df > _LEAST_RESIDUAL_SHARE * solution.n_obs:
        return []
    most = _MOST_TERM_SHARE * solution.n_obs
    random = (part for part in model.parts.values() if part.placed.term.kind == "random")
    if not (label := next((p.label for p in random if solution.edf[p.beta].sum() > most), None)):
        return []
    if solution.method == "GCV" or family.n_predictors > 1:
        raise DataError(
            f"The fit with {label} passes through every row, which leaves nothing to estimate the "
            "errors from. Use method='REML' and a family of one predictor."
        )
    if local_parts(model):
        raise DataError(
            f"The fit with {label} passes through every row, which leaves no residuals for lo() "
            "to smooth. Use s()."
        )
    return [
        f"{label} has taken nearly all of the residuals' variance, so the AIC and the deviance say "
        "nothing of the model. Compare it with others by anova()."
    ]


def make_fit(
    frame: ModelFrame, built: Built, family: Family, solution: Solution, kind: type[Kind]
) -> Kind:
    """`family` is the frame's, with whatever the search calibrated."""
    notes, process = [*built.notes, *aliasing_notes(built.model, solution)], frame.process
    notes += _saturation_notes(built.model, family, solution)
    if process:
        time = frame.training.variables.get(process.time)
        notes.insert(0, described(process, time))
        process = replace(process, time=time.expression) if time else process
    if frame.settings.offset is not None:
        notes.append("Predictions leave out offset=. To include it, write offset() in the formula.")
    fit = kind(
        formulas=frame.specification.texts,
        family=family,
        response=frame.response,
        model=built.model,
        solution=solution,
        extents=frame.extents(built.model),
        data_columns=derived_columns(frame, built.model),
        notes=tuple(notes),
        n_dropped=frame.n_dropped,
        library=frame.library,
        rho=float(process.autocorrelations(np.ones(1))[0]) if process else 0.0,
        process=process,
        frame=replace(
            frame.lean(), sizes=built.sizes, settings=frame.settings.lean(frame.specification.texts)
        ),
    )
    _require_off_floors(fit)
    doubts = [separation_warning(fit)]
    if not fit.converged:
        doubts.append(
            f"The fit did not converge, so its estimates may be wrong: {ADVICE[fit.status]}"
        )
    if np.isnan(solution.scale):
        doubts.append(
            "The model has as many degrees of freedom as rows, so it has no standard errors."
        )
    found = [doubt for doubt in doubts if doubt]
    for doubt in found:
        warn(doubt)
    return replace(fit, notes=(*fit.notes, *found)) if found else fit
