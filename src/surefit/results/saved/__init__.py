"""The saved form of a model: plain JSON, described in docs/models.md."""
