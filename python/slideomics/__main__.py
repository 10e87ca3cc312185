"""`python -m slideomics` is the `slideomics` command."""

from slideomics.cli import run

run()
