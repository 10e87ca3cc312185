"""Searching and downloading. The tests' stand-in for the GDC serves on loopback, from the same process."""

import hashlib
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benches.speed.inputs.tables import gdc_files
from benches.speed.task import Staged, Task

CONNECTIONS = 4

Work = Callable[[], object]


def _server(path: Path, count: int) -> Any:
    from gdc_server import Server

    server = Server().__enter__()
    for number in range(count):
        server.add(path, "TCGA-KIRC", f"TCGA-AA-{number:04}-01A-11R-0000-07", "expression")
    return server


def our_search(path: Path, count: int) -> Work:
    from slideomics.studies.gdc import search

    return partial(search, project="TCGA-KIRC", kind="expression", out="out", api=_server(path, count).url)


def our_download(path: Path, count: int) -> Work:
    from slideomics.studies.gdc import download

    server = _server(path, count)
    manifest = server.write_manifest(Path(tempfile.mkdtemp(dir=Path.cwd()), "manifest.tsv"))
    return partial(download, manifest, out="out", connections=CONNECTIONS, api=server.url)


def requests_download(path: Path, count: int) -> Work:
    """With the md5 checked, but no retries, and no wait for the disk."""
    import requests

    server = _server(path, count)

    def fetch(id: str) -> None:
        md5 = hashlib.md5()
        with requests.get(f"{server.url}/data/{id}", stream=True) as answer, Path(id).open("wb") as file:
            for chunk in answer.iter_content(1 << 20):
                md5.update(chunk)
                file.write(chunk)
        assert md5.hexdigest() == server.records[id]["md5sum"]

    def fetch_all() -> object:
        with ThreadPoolExecutor(CONNECTIONS) as threads:
            return list(threads.map(fetch, server.records))

    return fetch_all


FILES = (10, 100, 1_000)
TASKS = [
    Task("`gdc search` in Python", "{} files", FILES, gdc_files, Staged(our_search)),
    Task(
        "`gdc download` in Python",
        "{} files of 4 MB",
        FILES,
        gdc_files,
        Staged(our_download),
        {"requests": Staged(requests_download)},
    ),
]
