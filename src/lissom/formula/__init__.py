"""Formula text to terms and values. Nothing here runs a formula as code."""
