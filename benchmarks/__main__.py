"""Run lissom and its peers side by side: `python -m benchmarks [SUITE[:CASE] ...]`.

A suite is a module in `benchmarks/suites/` whose `CASES` maps names to functions that yield rows.
"""

import argparse
import importlib
import pkgutil
import warnings

from benchmarks import suites
from benchmarks.harness import HEADER, markdown


def main():
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"suites or suite:case, of {', '.join(names)}")
    warnings.simplefilter("ignore")
    print(HEADER)
    for choice in parser.parse_args().only or names:
        suite, _, chosen = choice.partition(":")
        cases = importlib.import_module(f"benchmarks.suites.{suite}").CASES
        for case in [cases[chosen]] if chosen else cases.values():
            for row in case():
                print(markdown(row), flush=True)


if __name__ == "__main__":
    main()
