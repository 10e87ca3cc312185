"""Time every command and public function beside its peers. Run `python -m benches.speed` in a clone."""

import sys
from pathlib import Path

# The tests' simulated files and reference versions serve here too.
sys.path.append(str(Path(__file__).parents[2] / "tests"))
