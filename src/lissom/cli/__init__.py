"""The command line. It holds no statistics, and imports a method only to run it."""
