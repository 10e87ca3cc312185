"""A validation's result in plain words, and the warnings that go with it."""

from collections.abc import Sequence

import numpy as np

from slideomics.errors import count, some
from slideomics.evaluation.evidence import FEWEST_PERMUTATIONS, SIGNIFICANT, Evidence

CONFOUNDED = 0.6
"""A site or a cohort that alone gives an AUROC above this is worth a warning."""


def headlines(evidence: Sequence[Evidence], unit: str) -> list[str]:
    """Say for each target how well the primary model did on the `unit` (a plural) held out."""
    return [_headline(each, unit) for each in evidence]


def _headline(evidence: Evidence, unit: str) -> str:
    row = evidence.metrics.row(0, named=True)
    if row["auroc"] is None or row["auroc_low"] is None:
        return f"{row['target']}: no fold holds both classes of one cohort, so no AUROC can be given."
    pooled = " within cohorts" if row["auroc"] != row["auroc_across_cohorts"] else ""
    whose = f"{unit} from held-out tissue source sites" if evidence.design.by_site else f"held-out {unit}"
    return (
        f"{row['target']}: AUROC {row['auroc']:.2f}{pooled} (95% interval {row['auroc_low']:.2f} to "
        f"{row['auroc_high']:.2f}) on {row['n']:,} {whose}, {row['n_positive']:,} of them positive. "
        f"{_verdict(evidence)}"
    )


def _verdict(evidence: Evidence) -> str:
    beats, p = evidence.interval_beats_chance, evidence.metrics["permutation_p"][0]
    verdict = "better than chance" if beats else "no better than chance, as far as these data show"
    if p is None:
        return f"That is {verdict}."
    runs = f"{count(evidence.design.permutations, 'run')} with shuffled labels"
    if evidence.beats_shuffling is None:
        return (
            f"By its interval, that is {verdict}. With only {runs}, p (here {p:.2g}) cannot reach "
            f"{SIGNIFICANT}: that takes --permutations {FEWEST_PERMUTATIONS} or more."
        )
    if evidence.beats_shuffling == beats:
        return f"That is {verdict} (against {runs}, p = {p:.2g})."
    return (
        f"That is not surely better than chance: the interval {'lies above' if beats else 'reaches'} 0.5, "
        f"but against {runs}, p = {p:.2g}."
    )


def which_is_positive(positive: str, negative: str) -> str:
    return f"“{positive}” is positive and “{negative}” is negative."


def control_lines(evidence: Sequence[Evidence]) -> list[str]:
    """Say how well the site, the cohort and any covariates predict each target by themselves."""
    lines = []
    for each in evidence:
        row, aurocs = each.metrics.row(0, named=True), dict(each.metrics.select("model", "auroc").rows())
        folds = " (in folds of patients)" if each.design.by_site else ""
        alone = {
            f"the tissue source site alone{folds}": row["auroc_site_alone"],
            "the cohort alone": row["auroc_cohort_alone"],
            "the covariates alone": aurocs.get("covariates"),
        }
        if found := [f"{auroc:.2f} from {name}" for name, auroc in alone.items() if auroc is not None]:
            lines.append(f"{each.target}: for comparison, AUROC is {', and '.join(found)}.")
    return lines


def validation_caveats(evidence: Sequence[Evidence]) -> list[str]:
    return [caveat for each in evidence for caveat in (_site_caveat(each), _cohort_caveat(each)) if caveat]


def _site_caveat(evidence: Evidence) -> str | None:
    if not evidence.design.by_site:
        return (
            f"{evidence.target}: the share of positives differs between tissue source sites (the hospitals "
            "that gave the samples), so a model could score well just by recognising the hospital. --by-site "
            "tests it on hospitals that it has not seen."
            if (evidence.metrics["auroc_site_alone"][0] or 0) > CONFOUNDED
            else None
        )
    sizes = np.sort(np.unique(evidence.results[0].outcomes.sites, return_counts=True)[1])
    if len(sizes) <= 2 or (share := sizes[-2:].sum() / sizes.sum()) <= max(0.5, 3 / len(sizes)):
        return None
    return (
        f"{evidence.target}: two of the {len(sizes)} tissue source sites hold {share:.0%} of the data. The "
        "interval allows for differences between them, and the small ones tell little of those, so it can be "
        "wide and lopsided."
    )


def _cohort_caveat(evidence: Evidence) -> str | None:
    outcomes = evidence.results[0].outcomes
    positive, negative = (set(outcomes.cohorts[outcomes.labels == label]) for label in (1, 0))
    kinds = {"positives": positive - negative - {""}, "negatives": negative - positive - {""}}
    if not (found := [f"only {kind} in {some(sorted(names))}" for kind, names in kinds.items() if names]):
        return None
    return (
        f"{evidence.target}: there are {', and '.join(found)}. A cohort of one class adds nothing to the "
        "AUROC, and teaches the model to tell cohorts apart, which skews its probabilities. Leave it out, "
        "or label its other class."
    )
