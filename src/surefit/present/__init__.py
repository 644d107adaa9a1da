"""Showing a fit to people."""
