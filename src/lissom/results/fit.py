"""The base of every fit."""

from abc import ABC, abstractmethod
from os import PathLike
from typing import TYPE_CHECKING, Any

from lissom.results.summary import Summary, format_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(ABC):
    """A frozen result. Subclasses are records, which is what lets them be saved."""

    @abstractmethod
    def summary(self) -> Summary:
        """The fit's figures, as text when printed and as tables by attribute."""

    @abstractmethod
    def plot(self) -> "Figure":
        """A picture of the fit."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file that `lissom.load` reads back."""
        from lissom.storage.model_file import write_model

        write_model(self, path)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page with the summary, plots and diagnostics."""
        from lissom.results.report import write_report

        write_report(self, path)

    def _diagnostics(self) -> Any:
        """For the report: checks with `advice`, `summary()` and `plot()`, or None."""
        return None

    def __repr__(self) -> str:
        summary = self.summary()
        facts = "; ".join(f"{k}: {format_value(v)}" for k, v in list(summary.facts.items())[:5])
        return f"<{summary.title} | {facts}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
