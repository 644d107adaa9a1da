"""From a formula and a table to the checked rows of a model."""
