"""The model frame of data that are read in parts."""

from dataclasses import replace

from lissom.additive.frame.model_frame import ModelFrame, model_frame
from lissom.additive.frame.row_filter import NO_WEIGHT, RowFilter
from lissom.additive.large.distinct import Values
from lissom.additive.large.header import Header
from lissom.additive.large.partitions import Partitions
from lissom.additive.large.sample import Wanted
from lissom.additive.large.sketch import sketch_of
from lissom.additive.large.source import RowReader, StreamedRows
from lissom.additive.large.statistics import learn, require_exact_settings
from lissom.additive.settings import Settings
from lissom.data.table import Table, report_dropped
from lissom.errors import DataError
from lissom.families import resolve_family
from lissom.formula.learning import FIXERS
from lissom.formula.syntax import Call, Name, quote_name
from lissom.parallel import map_threads
from lissom.terms.fields import region_keys
from lissom.terms.response import LeftSide, response_nodes
from lissom.terms.specification import Specification
from lissom.terms.variables import Variable


def streamed_frame(
    specification: Specification, partitions: Partitions, settings: Settings
) -> ModelFrame:
    """One pass sketches the data. The frame of the sketch's sample is then given all the rows."""
    family, link, weights = settings.family, settings.link, settings.weights
    if settings.process:
        name = "rho" if settings.rho else "correlation"
        raise DataError(f"{name}= needs the rows in memory, and these data are read in parts.")
    side = LeftSide(specification.response, family, link)
    if side.is_survival:
        raise DataError(
            "The cox family sorts the rows by time, so it needs them in memory, and these data are "
            "read in parts. Read the model's columns into a table."
        )
    for name, given in (("weights", weights), ("offset", settings.offset)):
        if not isinstance(given, str | None):
            raise DataError(f"For data that are read in parts, {name}= must be a column's name.")
    require_exact_settings(specification)
    nodes = specification.nodes + ([] if settings.offset is None else [Name(settings.offset)])
    left = tuple(node.text for node in response_nodes(specification.response))
    classes = left[:1] if family is not None and resolve_family(family, link).needs_levels else ()
    points = [(m.keys, m.most_points) for m in specification.all_margins if m.most_points]
    regions = region_keys(specification)
    numbers = [node.text for node in specification.covariates if node.text not in regions]
    wanted = Wanted(numbers, [*classes, *regions], points)
    learnt, has_statistics = learn(nodes, partitions)
    row_filter = RowFilter(nodes, learnt, weights, side, specification.fills)
    sketch = sketch_of(partitions, row_filter, wanted)
    if has_statistics and 0 < sketch.n_active < sketch.n_rows:  # learn only from rows that count
        row_filter = replace(
            row_filter, learnt=learn(nodes, partitions, replace(row_filter, left=None))[0]
        )
        sketch = sketch_of(partitions, row_filter, wanted)
    if not sketch.n_rows:
        raise DataError("The data have no rows.")
    report_dropped(sketch.n_rows, sketch.n_dropped, sketch.gaps)
    if not sketch.n_active:
        raise DataError(NO_WEIGHT)
    partitions.n_rows, sample = sketch.n_rows, sketch.sample()
    for node in (each for root in row_filter.learnt.values() for each in root.walk()):
        if isinstance(node, Call) and node.function == "relevel":
            FIXERS["relevel"](node, sample)
    try:
        frame = model_frame(specification, sample, settings, row_filter.learnt)
    except DataError as error:
        raise DataError(f"In a sample of the rows: {error}") from None
    reader = RowReader(
        frame.training.variables,
        frame.response,
        frame.family,
        None if weights is None else Variable("(weights)", weights, quote_name(weights), "number"),
        frame.specification.offsets,
    )
    source = StreamedRows(partitions, reader, sketch.n_active, frame.fitted_rows)
    ranked = map_threads(Values.ranked, sketch.distinct.values())
    distinct = dict(zip(sketch.distinct, ranked, strict=True))
    training = replace(frame.training, table=Table(Header(partitions))).with_distinct(distinct)
    return replace(
        frame,
        training=training,
        fitted_rows=source,
        n_dropped=sketch.n_dropped,
        library=partitions.library,
        streamed=source,
    )
