"""Local methods: a neighbourhood, weights and a local polynomial."""
