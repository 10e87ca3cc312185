"""Clinical files, gene ranking and the fusion study."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benches.speed.inputs.tables import clinical_xml, expression, fusion_files
from benches.speed.task import Command, Task

FORESTS, TOP = 10, 100


def our_genes(values: NDArray[np.float32], labels: NDArray[np.int64]) -> object:
    from slideomics.expression import ForestSelector

    return ForestSelector(n_forests=FORESTS, top=TOP, random_state=0).fit(values, labels)


def scikit_genes(values: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.intp]:
    from sklearn.ensemble import RandomForestClassifier

    votes = np.zeros(values.shape[1], np.int64)
    for seed in range(FORESTS):
        forest = RandomForestClassifier(random_state=seed, n_jobs=-1).fit(values, labels)
        votes[np.argsort(-forest.feature_importances_)[:TOP]] += 1
    return np.argsort(-votes)


def scikit_fusion(tpm: Path, clinical: Path) -> None:
    """The ranking and a linear SVM, in five folds and on all patients: no metrics or report."""
    import polars as pl
    from sklearn.svm import SVC

    values = np.log2(pl.read_parquet(tpm).drop("gene").to_numpy().T + 1).astype(np.float32)
    table = pl.read_csv(clinical, separator="\t")
    labels, others = table["distant_metastasis"].to_numpy(), table.select("age", "t_stage").to_numpy()
    for fold in range(6):
        training = np.arange(len(labels)) % 5 != fold
        columns = np.hstack([values[:, scikit_genes(values[training], labels[training])[:15]], others])
        SVC(kernel="linear", C=0.01).fit(columns[training], labels[training]).decision_function(columns)


def _fuse(forests: int) -> Command:
    return Command(
        lambda tpm, clinical: [
            *("fuse", "--tpm", tpm, "--clinical", clinical, "--labels", clinical),
            *("--target", "distant_metastasis", "--forests", forests, "--out", "out"),
        ]
    )


_fuse_task = partial(Task, unit="{} patients × 19,900", inputs=fusion_files)
TASKS = [
    Task(
        f"`ForestSelector`, {FORESTS} forests",
        "{} patients × 10,000",
        (40, 160, 1_600),
        expression,
        our_genes,
        {"scikit-learn": scikit_genes},
        one_core=True,
    ),
    _fuse_task(
        f"`slideomics fuse --forests {FORESTS}`",
        sizes=(40, 160, 1_600),
        ours=_fuse(FORESTS),
        peers={"scikit-learn": scikit_fusion},
    ),
    _fuse_task("`slideomics fuse`", sizes=(40, 160, None), ours=_fuse(1000)),
    Task(
        "`slideomics clinical`",
        "{} XML files",
        (100, 1_000, 10_000),
        clinical_xml,
        Command(lambda folder: ["clinical", folder, "--out", "patients.tsv"]),
    ),
]
