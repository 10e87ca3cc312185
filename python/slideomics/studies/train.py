"""Feature files or tables, and labels, in; a validated model out."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from slideomics.cohort.cohort import Cohort
from slideomics.cohort.ids import parse_id
from slideomics.cohort.joins import rows_of_patients
from slideomics.cohort.labels import Target, read_targets
from slideomics.errors import InputError, count, some
from slideomics.evaluation.checkpoints import Checkpoints
from slideomics.evaluation.evidence import Design, Evidence
from slideomics.files import PathLike
from slideomics.files.results import ResultFolder
from slideomics.files.tables import Table, read_table
from slideomics.models import sources
from slideomics.models.patients import Patient, Patients
from slideomics.models.presets import MAX_EPOCHS
from slideomics.models.trained import Answerer, Question, TrainedModel, TrainingSet
from slideomics.progress import log
from slideomics.slides.feature_search import find_feature_files
from slideomics.slides.stated_scales import stated_scales
from slideomics.studies import feature_tables
from slideomics.studies.covariates import Covariates
from slideomics.studies.options import FeatureSources, Names, TableSource, check_seed, listed, table_if_given
from slideomics.studies.slide_inputs import read_slides
from slideomics.studies.study_files import STUDY_FILES, Study, study_tables, write_results
from slideomics.studies.train_validation import (
    TISSUE_AREA,
    Trial,
    check_models,
    choose_models,
    learners_of,
    outcomes_of,
)


@dataclass(frozen=True, eq=False)
class Training(Study):
    patch_tables: Sequence[pl.LazyFrame]

    @cached_property
    def patch_scores(self) -> pl.DataFrame:
        """Each patch's out-of-fold log odds, from the models that score patches."""
        return pl.concat(self.patch_tables).collect() if self.patch_tables else pl.DataFrame()


def train(
    *,
    features: FeatureSources,
    labels: TableSource,
    out: PathLike,
    target: Names = (),
    positive: Names = (),
    model: Names = (),
    samples: TableSource | None = None,
    slide_mpp: float | PathLike | None = None,
    covariates: Names = (),
    frozen: bool = False,
    folds: int = 5,
    by_site: bool = False,
    permutations: int = 0,
    epochs: int = MAX_EPOCHS,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
) -> Training:
    """Cross-validate models by patient, compare them, and save the first.

    A run that was stopped goes on from its finished folds.

    Parameters
    ----------
    features
        Folders that `extract`, Trident, CLAM or STAMP filled, or feature files. Or tables with a row of
        features for each patient.
    labels
        A table with a row for each patient or slide, and a column for each target.
    out
        The folder for metrics.tsv, predictions.tsv, patch_scores.parquet, model/ and report.html.
    target
        The columns to predict. By default, all that hold two classes.
    positive
        The names of the positive classes, where they are not such as 1, yes or tumour.
    model
        For slides: slidegraph (the default), slidegraph-methyl, slidegraph-inf, clam or clam-mb. For tables
        too: ensemble (their default), linear, adaboost, logistic, naive-bayes, mlp, forest or svm. Or all. Of
        several, the first is saved.
    samples
        A table of slide and patient, and optionally cohort and site. TCGA barcodes need none.
    slide_mpp
        The scans' own scale in µm/px, for other tools' feature files: a number or a table.
    covariates
        Columns of --labels or --samples, such as age, or tissue_area, for a baseline that uses only them.
    frozen
        Keep frozen sections beside diagnostic slides.
    folds
        The number of cross-validation folds.
    by_site
        Keep each tissue source site in one fold, so that a model is tested on sites that it has not seen.
    permutations
        Repeat the primary model's validation this many times with shuffled labels, for a p-value.
    epochs
        The most passes over the training patients.
    seed
        Seeds the folds and the networks.
    device
        cpu, cuda, cuda:N or mps. By default, a GPU if there is one.
    overwrite
        Replace earlier results in the folder.
    """
    settings = dict(locals())
    check_seed(seed)
    design, given = Design(folds, by_site, permutations, seed), listed(features)
    of_slides = not any(map(feature_tables.is_table, given))
    if not of_slides and not all(map(feature_tables.is_table, given)):
        raise InputError("--features takes feature files or tables, not both at once")
    check_models(listed(model), slides=of_slides)
    if epochs < 1:
        raise InputError(f"--epochs must be at least 1, not {epochs}")
    folder = ResultFolder.claim(out, [*STUDY_FILES, "patch_scores.parquet"], overwrite=overwrite)
    table, who = read_table(labels), table_if_given(samples)
    files = {path.stem: path for path in find_feature_files(given)} if of_slides else {}
    tables = [] if of_slides else [feature_tables.read_feature_table(each) for each in given]
    baseline = Covariates.find(listed(covariates), [table, who, *tables], [TISSUE_AREA] if of_slides else [])
    described = table.without(*listed(target))
    if of_slides:
        cohort = Cohort.of(files, who, described).tumour_slides(frozen=frozen)
    else:
        cohort = feature_tables.cohort_of(tables, who, described)
    candidates = table if target else table.without(*listed(covariates))
    cohort, targets = _labelled(
        cohort, candidates, listed(target), listed(positive), "slide" if of_slides else "row"
    )
    _check_sizes(cohort, targets, design)

    from slideomics.report.training import training_page

    source: sources.SlideSource | sources.TableSource
    leaks: list[str] = []
    if of_slides:
        cohort, patients, source = read_slides(cohort, files, stated_scales(slide_mpp, cohort.ids))
        _check_sizes(cohort, targets, design)
    else:
        columns, patients, leaks = feature_tables.features_of(tables, targets, cohort)
        source = sources.TableSource(columns)
    example = next(iter(patients.values()))
    names = choose_models(listed(model), example)
    for note in cohort.notes:
        log.info("%s", note)
    log.info("Training %s on %s", ", ".join(names), count(len(patients), "patient"))

    checkpoints = Checkpoints(folder.path / ".folds", f"{epochs} {_digest(patients)}")
    trial = Trial(
        cohort, patients, learners_of(names, example, epochs, device), baseline, design, checkpoints
    )
    evidence, answerers, examples, patch_tables = [], [], [], []
    for each, (labelled, found) in zip(targets, trial.evidence(targets), strict=True):
        answerer, heatmaps, scored = _keep(each, found, labelled, files)
        evidence.append(found)
        answerers.append(answerer)
        examples.append(heatmaps)
        patch_tables += scored

    final = TrainedModel(names[0], source, answerers, _training_set(cohort, patients))
    result = Training(
        pl.concat((each.metrics for each in evidence), how="vertical_relaxed"),
        pl.concat(each.predictions for each in evidence),
        pl.concat(each.comparison for each in evidence),
        training_page(evidence, final, cohort, examples, [*leaks, *baseline.caveats]),
        patch_tables,
    )
    written: dict[str, pl.DataFrame | pl.LazyFrame] = {**study_tables(result)}
    if patch_tables:
        written["patch_scores.parquet"] = pl.concat(patch_tables)
    write_results(folder, "train", settings, written, result.page, final)
    checkpoints.discard()
    return result


def _keep(
    target: Target, evidence: Evidence, patients: Patients, files: Mapping[str, Path]
) -> tuple[Answerer, dict[str, bytes], list[pl.LazyFrame]]:
    """Return the primary model as it is saved, its example heatmaps, and all models' patch scores."""
    from slideomics.studies.patch_scores import example_heatmaps, out_of_fold_patches, patch_table

    primary = evidence.results[0]
    answerer, heatmaps, tables = Answerer(Question.of(target, evidence), primary.fitted, None), {}, []
    for result in evidence.results:
        if scores := out_of_fold_patches(result, patients):
            tables.append(patch_table(patients, scores, target.name, result.model))
            if result is primary:
                limit = max(1.0, float(np.quantile(np.abs(np.concatenate(scores)), 0.95)))
                answerer = replace(answerer, colour_limit=limit)
                heatmaps = example_heatmaps(patients, scores, answerer, files, primary.outcomes.labels)
    return answerer, heatmaps, tables


def _training_set(cohort: Cohort, patients: Mapping[str, Patient]) -> TrainingSet:
    """New slides are compared with each training slide's mean features, and new rows with the rows."""
    rows = [(name, row) for name, p in patients.items() for row in [s.mean for s in p.slides] or [p.values]]
    return TrainingSet.of(cohort, np.array([row for _, row in rows]), [name for name, _ in rows])


def _digest(patients: Mapping[str, Patient]) -> str:
    digest = hashlib.sha256()
    for patient in patients.values():
        digest.update(patient.values.tobytes())
        for slide in patient.slides:
            digest.update(slide.digest + slide.about.edge_index.tobytes())
    return digest.hexdigest()


def _labelled(
    cohort: Cohort, table: Table, wanted: list[str], positive: list[str], noun: str
) -> tuple[Cohort, list[Target]]:
    """Read the targets, and leave out the slides or rows of patients who have no label."""
    if not cohort.samples:
        raise InputError(" ".join([f"No {noun} is left to train on.", *cohort.notes]))
    rows = rows_of_patients(table, cohort.samples)
    if not rows:
        raise InputError(
            f"no id in {table.source} ({some(table.frame.to_series(), 2)}) matches a {noun} "
            f"({some(cohort.ids, 2)}); give --samples a table of these ids with a column `patient`"
        )
    targets = read_targets(table, rows, wanted, positive)
    unlabelled = [s for s in cohort.samples if not any(s.patient in target.labels for target in targets)]
    if unused := sorted({*range(len(table.frame))} - {row for found in rows.values() for row in found}):
        ids = table.frame.to_series().gather(unused)
        whose = " of a primary tumour" if any(parse_id(id).barcode for id in ids.drop_nulls()) else ""
        note = f"{table.source} has {count(len(unused), 'row')} with no features{whose}: {some(ids)}."
        cohort = replace(cohort, notes=(*cohort.notes, note))
    return cohort.without(unlabelled, noun, f"with no label in {table.source}"), targets


def _check_sizes(cohort: Cohort, targets: Sequence[Target], design: Design) -> None:
    for target in targets:
        design.splits(target.name, outcomes_of(cohort, target)[1])
