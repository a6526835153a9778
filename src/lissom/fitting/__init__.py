"""The one fitter: penalised likelihood, and the criteria that choose the smoothing."""
