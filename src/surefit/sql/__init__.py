"""Writing SQL that means the same in DuckDB, PostgreSQL and SQLite."""
