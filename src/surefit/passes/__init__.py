"""Passes: a pure function over blocks of rows, whose small results are merged in order."""
