"""Simulations with a known truth, which measure how often intervals cover and tests reject."""
