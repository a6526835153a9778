"""Finding neighbours and weighting them by distance."""
