"""Measure a task at each size, and write its row of the Markdown table."""

import os
from collections.abc import Collection
from pathlib import Path

from benches.speed.measure import Figure, NoFigureError, measure
from benches.speed.task import SIZES, Side, Task

Outcome = Figure | str
"""A figure, or why there is none."""

MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def header(columns: list[str]) -> str:
    return _line(columns) + "\n" + "|---" * len(columns) + "|"


def sizes_row(task: Task, sizes: Collection[str], folder: Path, patience_s: float) -> str:
    """Every peer runs at the usual size, and the fastest of them at the other two as well."""
    small, usual, tenfold = task.sizes
    cells = dict.fromkeys(SIZES, "")
    first = usual if "usual" in sizes else small if "small" in sizes else tenfold
    if first is None:
        return _line([_title(task), "", *cells.values(), ""])
    ours, peers = _all_sides(task, first, folder)
    best = _fastest(peers)
    for name, size in zip(SIZES, task.sizes, strict=True):
        if size == first:
            cells[name] = _cell(ours, peers.get(best))
        elif size is not None and name in sizes:
            peer = peers.get(best)
            too_much = (
                size == tenfold
                and isinstance(peer, Figure)
                and (10 * peer.seconds > patience_s or 10 * peer.peak_bytes > MEMORY_BYTES)
            )
            theirs = _outcome(task, task.peers[best], size, folder) if best and not too_much else None
            cells[name] = _cell(_outcome(task, task.ours, size, folder), theirs)
    numbers = " / ".join(f"{size:,}" for size in task.sizes if size is not None)
    return _line([_title(task), task.unit.format(numbers), *cells.values(), _peers(ours, peers)])


def slide_row(task: Task, slide: Path, folder: Path) -> str:
    ours, peers = _all_sides(task, slide, folder)
    return _line([_title(task), slide.name, _cell(ours, peers.get(_fastest(peers))), _peers(ours, peers)])


def _outcome(task: Task, side: Side, size: object, folder: Path) -> Outcome:
    try:
        return measure(task, side, size, folder)
    except NoFigureError as error:
        return str(error)


def _all_sides(task: Task, size: object, folder: Path) -> tuple[Outcome, dict[str, Outcome]]:
    ours = _outcome(task, task.ours, size, folder)
    return ours, {name: _outcome(task, side, size, folder) for name, side in task.peers.items()}


def _fastest(peers: dict[str, Outcome]) -> str:
    seconds = {name: peer.seconds for name, peer in peers.items() if isinstance(peer, Figure)}
    return min(seconds, key=seconds.__getitem__, default="")


def _title(task: Task) -> str:
    return task.name + " ¹" * task.one_core


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"


def _cost(outcome: Outcome) -> str:
    if isinstance(outcome, str):
        return outcome
    seconds, gigabytes = outcome.seconds, outcome.peak_bytes / 1e9
    time = f"{_rounded(seconds)} s" if seconds >= 0.1 else f"{_rounded(1000 * seconds)} ms"
    return f"{time}, {_rounded(gigabytes)} GB"


def _ratio(ours: Outcome, peer: Outcome | None) -> str:
    both = isinstance(ours, Figure) and isinstance(peer, Figure)
    return f"{_rounded(peer.seconds / ours.seconds)}x" if both else ""


def _cell(ours: Outcome, peer: Outcome | None) -> str:
    ratio = _ratio(ours, peer)
    return _cost(ours) + (f", **{ratio}**" if ratio else "")


def _peers(ours: Outcome, peers: dict[str, Outcome]) -> str:
    def words(peer: Outcome) -> str:
        return ", ".join(filter(None, [_cost(peer), _ratio(ours, peer) if len(peers) > 1 else ""]))

    return "; ".join(f"{name} ({words(peer)})" for name, peer in peers.items())
