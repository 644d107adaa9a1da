"""Ways to apply a function to the parts of something large, and to merge the results."""
