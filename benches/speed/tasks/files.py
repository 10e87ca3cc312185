"""Tables, matrices, feature files and models. The peers are given clean files, and check nothing."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benches.speed.inputs.features import feature_file, model_and_features
from benches.speed.inputs.tables import csv_table, text_matrix, workbook
from benches.speed.task import Staged, Task

ARRAYS = ("features", "coords", "edge_index")


def our_table(path: Path) -> object:
    from slideomics.files.tables import read_table

    return read_table(path)


def polars_table(path: Path) -> object:
    import polars as pl

    return pl.read_excel(path) if path.suffix == ".xlsx" else pl.read_csv(path)


def pandas_table(path: Path) -> object:
    import pandas as pd

    return pd.read_csv(path)


def our_matrix(path: Path) -> object:
    from slideomics.files.matrices import read_matrix

    return read_matrix(path)


def polars_matrix(path: Path) -> object:
    import polars as pl

    return pl.read_csv(path, separator="\t", null_values="NA").drop("probe").to_numpy()


def pandas_matrix(path: Path) -> object:
    import pandas as pd

    return pd.read_csv(path, sep="\t", index_col=0).to_numpy()


def our_features(slide: Any, path: Path) -> object:
    from slideomics.slides.feature_file import read_features, write_features

    write_features(path.name, slide)
    return read_features(path.name)


def h5py_features(slide: Any, path: Path) -> object:
    """It too waits for the disk."""
    import h5py

    with h5py.File(path.name, "w") as file:
        file.update({name: getattr(slide, name) for name in ARRAYS})
        file.flush()
        os.fsync(file.id.get_vfd_handle())
    with h5py.File(path.name) as file:
        return [file[name][()] for name in ARRAYS]


def _model(folder: Path) -> object:
    from slideomics.files.saved_models import load_model
    from slideomics.models import sources, summaries, trained, trained_networks  # noqa: F401 (stored classes)

    return load_model(folder).restore()


def our_model(folder: Path, _: Path) -> Callable[[], object]:
    from slideomics.files.saved_models import save_model

    model = _model(folder)
    return lambda: (save_model(model, Path("model")), _model(Path("model")))


def torch_model(folder: Path, _: Path) -> Callable[[], object]:
    """A pickle, which can run code when it is loaded."""
    import torch

    model = _model(folder)
    return lambda: (torch.save(model, "model.pt"), torch.load("model.pt", weights_only=False))


ROWS = (100, 1_000, 10_000)
TASKS = [
    Task(
        "A CSV table",
        "{} rows × 51",
        ROWS,
        csv_table,
        our_table,
        {"polars": polars_table, "pandas": pandas_table},
    ),
    Task("A workbook", "{} rows × 51", ROWS, workbook, our_table, {"polars": polars_table}),
    Task(
        "A TSV matrix",
        "20,000 × {}",
        (50, 500, 5_000),
        text_matrix,
        our_matrix,
        {"polars": polars_matrix, "pandas": pandas_matrix},
    ),
    Task(
        "Write and read a feature file",
        "{} patches",
        (80, 800, 8_000),
        feature_file,
        our_features,
        {"h5py": h5py_features},
    ),
    Task(
        "Save and load the default model",
        "",
        (None, 2, None),
        model_and_features,
        Staged(our_model),
        {"torch": Staged(torch_model)},
    ),
]
