"""What a user waits for before any work, and the demo."""

from benches.speed.inputs.tables import number
from benches.speed.task import Command, Task

ONCE = {"unit": "", "sizes": (None, 1, None), "inputs": number}
TASKS = [
    Task(
        "`slideomics --help`",
        ours=Command(lambda _: ["--help"]),
        peers={"tiatoolbox": Command(lambda _: ["--help"], "tiatoolbox")},
        **ONCE,
    ),
    Task(
        "`slideomics extract --help`",
        ours=Command(lambda _: ["extract", "--help"]),
        peers={"tiatoolbox": Command(lambda _: ["deep-feature-extractor", "--help"], "tiatoolbox")},
        **ONCE,
    ),
    Task("`slideomics demo`", ours=Command(lambda _: ["demo", "--out", "out"]), **ONCE),
]
