"""What all fits have in common: summaries, intervals, saving and reports."""
