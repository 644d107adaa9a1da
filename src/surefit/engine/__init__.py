"""Running a pass over blocks of rows: on threads, from disk, on Dask or in PyTorch."""
