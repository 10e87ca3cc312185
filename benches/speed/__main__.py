"""Time every command and public function beside its peers, and print the tables of docs/benchmarks.md."""

import argparse
import re
import tempfile
from pathlib import Path

from benches.speed.table import header, sizes_row, slide_row
from benches.speed.task import SIZES
from benches.speed.tasks import TASKS

LEGEND = """\
Each cell has our time, our peak memory and, in bold, how many times as fast we are as the fastest peer.
The peers' own figures are for the usual size, or else the first that was run. ¹ On one core.
"""


def print_tables(options: argparse.Namespace, folder: Path) -> None:
    chosen = {
        topic: [task for task in tasks if re.search(options.only, f"{topic} {task.name}", re.IGNORECASE)]
        for topic, tasks in TASKS.items()
    }
    if not any(chosen.values()):
        raise SystemExit(f"No task's name matches {options.only!r}.")
    print(LEGEND)
    if options.slides:
        print(header(["Task", "Slide", "slideomics", "Peers"]))
        for task in (task for tasks in chosen.values() for task in tasks if task.takes_slides):
            for slide in options.slides:
                print(slide_row(task, slide.resolve(strict=True), folder), flush=True)
        return
    for topic, tasks in chosen.items():
        if tasks:
            print(f"\n### {topic}\n\n{header(['Task', 'Sizes', 'Small', 'Usual', 'Tenfold', 'Peers'])}")
        for task in tasks:
            print(sizes_row(task, options.sizes, folder, options.patience), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benches.speed", description=__doc__)
    parser.add_argument("--slides", nargs="+", type=Path, help="run just the slide tasks, on these slides")
    parser.add_argument("--only", default="", metavar="PATTERN", help="run the tasks whose names match")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--folder", type=Path, help="keep the generated inputs here, for later runs")
    parser.add_argument(
        "--patience",
        type=float,
        default=45,
        metavar="SECONDS",
        help="leave out a peer's tenfold run if it would take longer (default: %(default)s)",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_tables(options, (options.folder or Path(scratch)).absolute())


if __name__ == "__main__":
    main()
