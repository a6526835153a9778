"""Example data."""

from pathlib import Path
from typing import Any

WAGE_FILE = Path(__file__).with_name("wage.csv")


def wage() -> Any:
    """Wages of 3,000 men in the Mid-Atlantic region, 2003 to 2009, as a pandas data frame.

    An extract of the March supplement to the US Current Population Survey, assembled by Steve
    Miller of Open BI and published in the R package ISLR by James, Witten, Hastie and Tibshirani.
    """
    import pandas as pd

    return pd.read_csv(WAGE_FILE)
