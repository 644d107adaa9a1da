"""Compiled loops for large data. Importing any module here imports Numba.

The kernels release the GIL. They may reorder sums and fuse multiply-adds, but nothing more: full
fast-math would let NaN and infinity vanish, and the input checks rely on seeing them.
"""
