"""No module imports itself by way of others, not even lazily or only for types."""

from graphlib import TopologicalSorter

import grimp


def test_imports_form_no_circle():
    graph = grimp.build_graph("lissom", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "lissom.results.report" in imports["lissom.results.fit"]  # lazy imports are seen
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # CycleError names one
