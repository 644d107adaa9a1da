"""Solvers. They see the data only through passes."""
