"""One module for each group of methods."""
