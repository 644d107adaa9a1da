"""What predicts: coefficients, and the recipe that turns data into their columns."""
