"""What predicts: coefficients, and the specification that turns data into their columns."""
