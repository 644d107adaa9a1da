"""Questions asked of a fitted model and its rows: tests, intervals, effects and diagnostics."""
