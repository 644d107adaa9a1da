"""`python -m surefit`."""

from surefit.cli import main

main()
