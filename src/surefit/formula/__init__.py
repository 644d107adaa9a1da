"""Formulas: parsed, interpreted without `eval`, and turned into blocks of a design matrix."""
