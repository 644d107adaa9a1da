"""What is said about a fit: statistics, tests, intervals and diagnostics."""
