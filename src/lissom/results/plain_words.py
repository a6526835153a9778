"""A summary's figures in words, for a reader who did not fit the model."""

import math
from collections.abc import Iterator, Sequence

from lissom.results.summary import Summary, format_value

_SIGNIFICANT = 0.05
_NEARLY_STRAIGHT = 0.05
_MOST_TERMS = 12

_MEANINGS = {
    "Degrees of freedom": "How many parameters the fit in effect uses. More is more flexible.",
    "Deviance explained": "The share of the variation in the response that the model accounts for.",
    "Scale": "How widely rows scatter round the fit: for a Gaussian model, the variance.",
    "AIC": "A score for comparing models of the same rows. Lower is better.",
    "REML": "The score by which smoothness was chosen.",
    "GCV": "The score by which smoothness was chosen.",
    "Residual standard error": "How far a typical row lies from the fit, in the response's units.",
    "Leave-one-out error": "The error in predicting each row from all the others.",
    "Span": "The share of the rows that each local fit uses. Larger is smoother.",
    "Bandwidth": "How far each row's influence spreads, in the data's units. Larger is smoother.",
    "k": "How many of the nearest rows each prediction uses. Larger is smoother.",
    "estimate": "The change on the scale of the link for one more unit of a number, or for a level "
    "against the first level, with the other terms held fixed.",
    "se": "The standard error. The estimate give or take two of them is about a 95% interval.",
    "edf": "Effective degrees of freedom: how flexible a curve is. For a smooth term of one "
    "covariate, 1 is a straight line.",
    "p_value": "How often chance alone would give an effect this strong. It is approximate for "
    "smooth terms, and says nothing of cause.",
    "prior": "A class's probability before the covariates are seen.",
    "bandwidth": "How far each row's influence spreads along that column.",
    "Quantile residuals": "How far each row is from the fit, on a scale where a right model gives "
    "a bell curve with mean 0 and sd 1. The points should follow the line, in an even band.",
    "Basis sizes": "Whether a curve had room to bend. An edf near its most, with a small p-value, "
    "says that it had not.",
    "Concurvity": "How much of a term the others could stand in for. Near 1, their effects cannot "
    "be told apart.",
    "Influence": "The rows whose removal would move the fit most.",
}


def glossary(summaries: Sequence[Summary]) -> list[tuple[str, str]]:
    """The meaning of each figure that these summaries show."""
    shown = {name for summary in summaries for name in summary.facts}
    for name, table in (pair for summary in summaries for pair in summary.tables.items()):
        if any(map(len, table.values())):
            shown |= {name.replace("_", " ").capitalize(), *table}
    if "Bandwidth" in shown:
        shown.discard("bandwidth")
    meanings = [(name, meaning) for name, meaning in _MEANINGS.items() if name in shown]
    if shown & {"Degrees of freedom", "edf"}:
        meanings.append(("Bands", "Shading and bars are 95% intervals for the fit, not for rows."))
    return meanings


def findings(summary: Summary) -> Iterator[str]:
    facts = summary.facts
    if "Rows" in facts:
        dropped = facts.get("Rows dropped") or facts.get("Dropped rows")
        left_out = f"; {dropped:,} more had missing values and were left out" if dropped else ""
        yield f"The fit uses {format_value(facts['Rows'])} rows{left_out}."
    if "Deviance explained" in facts:
        yield f"It accounts for {facts['Deviance explained']} of the variation in the response."
    if "Probability of" in facts:
        yield f"It predicts the probability of “{facts['Probability of']}”."
    smooths = summary.tables.get("smooths", {})
    if {"term", "edf", "p_value"} <= smooths.keys():
        rows = list(zip(smooths["term"], smooths["edf"], smooths["p_value"], strict=True))
        yield from (_about_smooth(*row) for row in rows[:_MOST_TERMS])
        if len(rows) > _MOST_TERMS:
            yield f"The summary lists {len(rows) - _MOST_TERMS:,} more smooth terms."


def _about_smooth(term: str, edf: float, p_value: float) -> str:
    size = f"uses {edf:.1f} degrees of freedom"
    if math.isnan(p_value):
        return f"{term} {size}."
    p = format_value(p_value, "p_value")
    p = f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
    if p_value >= _SIGNIFICANT:
        return f"{term} shows no clear effect ({p})."
    strength = "strong" if p_value < 0.001 else "some"
    likeness = ", as a straight line does" if abs(edf - 1) < _NEARLY_STRAIGHT else ""
    return f"There is {strength} evidence that {term} matters ({p}). It {size}{likeness}."
