"""Smooths and random effects: a quadratic penalty, whose strength is estimated."""
