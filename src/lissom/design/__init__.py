"""The model matrix as operations, and the rows that it is made from."""
