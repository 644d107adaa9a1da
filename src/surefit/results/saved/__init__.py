"""The saved form of a model: plain JSON, described in docs/reference/model-format.md."""
