"""What a row of the table is."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

SIZES = ("small", "usual", "tenfold")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

Inputs = Callable[..., tuple[Any, ...]]
"""Given an empty folder and a size, returns the arguments of a task's sides."""


@dataclass(frozen=True)
class Staged:
    """A side with a set-up that is not timed. The set-up returns the function to time."""

    set_up: Callable[..., Callable[[], object]]


@dataclass(frozen=True)
class Command:
    """A side that is a run of `python -m MODULE`, with the arguments that `arguments` makes of the inputs."""

    arguments: Callable[..., list[object]]
    module: str = "slideomics"


class Seconds(float):
    """Returned by a side that times itself."""


Side = Callable[..., object] | Staged | Command


@dataclass(frozen=True)
class Task:
    """Sides run in an empty working folder, and import their libraries themselves.

    Where ours is a `Command`, every side is timed as a whole process, with its start-up.
    """

    name: str
    unit: str
    sizes: tuple[Any, Any, Any]
    """In the order of `SIZES`. None leaves one out."""
    inputs: Inputs
    ours: Side
    peers: Mapping[str, Side] = field(default_factory=dict)
    one_core: bool = False
    takes_slides: bool = False
    """Whether `inputs` takes a slide's path in place of a size."""
