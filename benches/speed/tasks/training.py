"""Training on slides and on tables, and prediction."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benches.speed.inputs.features import feature_cohort, feature_table, model_and_features
from benches.speed.inputs.tables import number
from benches.speed.task import Command, Seconds, Staged, Task
from benches.speed.tasks.reports import scipy_bootstrap


def wide_step(pyg: bool, patches: int) -> Callable[[], None]:
    from benches.speed.tasks.pyg_networks import ThreeLayers, stepper

    return stepper(ThreeLayers(pyg), patches)


def default_step(pyg: bool, patches: int) -> Callable[[], None]:
    from benches.speed.tasks.pyg_networks import default_network, stepper

    return stepper(default_network(pyg), patches)


def epoch(features: Path, _: Path) -> Seconds:
    """Fit one fold for two lengths. The difference leaves out reading and calibration."""
    from slideomics.cohort.cohort import Cohort
    from slideomics.evaluation.protocol import Outcomes
    from slideomics.models.patients import as_array
    from slideomics.studies.slide_inputs import read_slides
    from slideomics.studies.train_validation import learners_of

    files = {path.stem: path for path in sorted(features.glob("*.h5"))}
    cohort, patients, _ = read_slides(Cohort.of(list(files)[: len(files) * 4 // 5]), files, {})
    inputs = as_array([patients[id] for id in cohort.ids])
    outcomes, seconds = Outcomes.of(cohort.samples, [int(id[1:]) % 2 for id in cohort.ids]), {}
    for epochs in (1, 2, 5):
        start = time.perf_counter()
        learners_of(["slidegraph"], inputs[0], epochs, "cpu")["slidegraph"].fit(inputs, outcomes, 0)
        seconds[epochs] = time.perf_counter() - start
    return Seconds((seconds[5] - seconds[2]) / 3)


def scikit_study(features: Path, labels: Path) -> None:
    """The same search in five folds and on all patients, a bootstrap of the AUROC, and one figure."""
    import pandas as pd
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import RocCurveDisplay
    from sklearn.model_selection import GridSearchCV, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x, y = pd.read_csv(features, index_col=0).to_numpy(), pd.read_csv(labels)["y"].to_numpy()
    lasso = LogisticRegression(l1_ratio=1, solver="liblinear", tol=1e-3)
    model = make_pipeline(
        StandardScaler(), GridSearchCV(lasso, {"C": np.logspace(-3, 2, 6)}, scoring="roc_auc")
    )
    scores = cross_val_predict(model, x, y, method="decision_function")
    model.fit(x, y)
    scipy_bootstrap(y, scores)
    RocCurveDisplay.from_predictions(y, scores).figure_.savefig("roc.png")


def _train(*options: object) -> Command:
    return Command(
        lambda features, labels: [
            "train",
            "--features",
            features,
            "--labels",
            labels,
            "--out",
            "out",
            *options,
        ]
    )


TASKS = [
    *(
        Task(
            f"A training step, {name}",
            "8 patients of {} patches",
            (80, 800, 8_000),
            number,
            Staged(partial(step, False)),
            {"PyG": Staged(partial(step, True))},
        )
        for name, step in {"3 EdgeConv of width 64": wide_step, "`slidegraph`": default_step}.items()
    ),
    Task("An epoch of one fold", "{} patients", (73, 729, None), feature_cohort, epoch),
    Task(
        "`slideomics train --epochs 2`, slides",
        "{} patients",
        (20, 200, 2_000),
        feature_cohort,
        _train("--epochs", 2),
    ),
    Task(
        "`slideomics train --model logistic`, a table",
        "{} patients",
        (40, 400, 4_000),
        feature_table,
        _train("--model", "logistic"),
        {"scikit-learn": scikit_study},
    ),
    Task(
        "`slideomics predict`, features to heatmaps",
        "{} slides",
        (2, 20, 200),
        model_and_features,
        Command(lambda model, features: ["predict", model, features, "--out", "out"]),
    ),
]
