"""A fit in three steps: prepare, solve and infer."""
