"""Betas, as the GDC's files and as matrices, and DM values."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLES = (50, 500, 2_600)
SITES = dict(zip(SAMPLES, (27_578, 485_577, 935_000), strict=True))
"""The 27K, 450K and EPIC v2 arrays. The last matrix is ten times the second."""
GENES, DRIVERS = 20_000, 2_000
DISTINCT_FILES = 20


@dataclass(frozen=True)
class BetaCohort:
    betas: Path
    tpm: Path
    annotation: Path


def beta_cohort(folder: Path, samples: int) -> tuple[BetaCohort]:
    """A tenth are normals. In part of the tumours, half of a driver gene's probes gain methylation.

    As on the arrays, a quarter of the probes have no gene, and a few genes have hundreds. As SeSAMe leaves
    them, 13% of the probes are masked throughout, and weak ones fail in many samples.
    """
    import polars as pl
    from scipy.special import expit

    random, sites, normals = np.random.default_rng(0), SITES[samples], samples // 10
    probes = pl.Series([f"cg{site:08}" for site in range(sites)])
    genes = pl.Series([f"G{gene}" for gene in range(GENES)])
    sizes = random.lognormal(0, 0.8, GENES)
    gene = random.choice(GENES, sites, p=sizes / sizes.sum())
    cohort = BetaCohort(folder / "betas.parquet", folder / "tpm.parquet", folder / "annotation.tsv")
    annotation = pl.DataFrame({"probe": probes, "gene": genes.gather(gene)})
    annotation.filter(random.random(sites) < 0.75).write_csv(cohort.annotation, separator="\t")

    base = random.choice([-2.5, 0, 2], sites, p=[0.4, 0.2, 0.4]) + random.normal(0, 0.5, sites)
    promoter = random.random(sites) < 0.5
    base[promoter & (gene < DRIVERS)] = -2
    purity_effect, level = random.normal(0, 0.2, sites), random.uniform(2, 10, GENES)
    share_silenced = random.uniform(0.15, 0.85, GENES) * (np.arange(GENES) < DRIVERS)
    gap_chance = np.where(random.random(sites) < 0.13, 1, random.beta(0.2, 6, sites))
    betas, tpm = {"probe": probes}, {"gene": genes}
    for sample in [*_barcodes(samples - normals, "01A"), *_barcodes(normals, "11A")]:
        silenced = (random.random(GENES) < share_silenced) & sample.endswith("01A")
        shift = 2.5 * silenced + random.normal(0, 0.4, GENES)
        logits = base + promoter * shift[gene] + purity_effect * random.normal()
        values = expit(logits.astype(np.float32) + 0.35 * random.standard_normal(sites, np.float32))
        values[random.random(sites, np.float32) < gap_chance] = np.nan
        betas[sample] = pl.Series(values, nan_to_null=True)
        tpm[sample] = pl.Series(
            np.exp2(level - 1.5 * silenced + random.normal(0, 0.7, GENES)), dtype=pl.Float32
        )
    pl.DataFrame(tpm).write_parquet(cohort.tpm)
    pl.DataFrame(betas).write_parquet(cohort.betas)
    return (cohort,)


def _barcodes(count: int, kind: str) -> list[str]:
    return [f"TCGA-AA-{patient:04}-{kind}" for patient in range(count)]


def sesame_files(folder: Path, count: int) -> tuple[Path]:
    """450K files of 13 MB. To spare the disk, most are hard links to a few."""
    import polars as pl

    random, sites, files = np.random.default_rng(0), 486_427, folder / "files"
    files.mkdir()
    probes = [f"cg{number:08d}" for number in np.sort(random.choice(28_000_000, sites, replace=False))]
    paths = [
        files / f"{sample}.methylation_array.sesame.level3betas.txt" for sample in _barcodes(count, "01A")
    ]
    for path in paths[:DISTINCT_FILES]:
        betas = np.where(random.random(sites) < 0.14, np.nan, 0.01 + 0.98 * random.beta(0.5, 0.5, sites))
        column = pl.Series(betas, nan_to_null=True).round_sig_figs(15)
        pl.DataFrame([probes, column]).write_csv(path, separator="\t", include_header=False, null_value="NA")
    for number, path in enumerate(paths[DISTINCT_FILES:]):
        os.link(paths[number % DISTINCT_FILES], path)
    return (files,)


def gene_betas(_: Path, tumours: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The betas of 300 genes in tumours, and in 30 normals."""
    from numpy_mixtures import simulated_betas

    random = np.random.default_rng(0)
    return simulated_betas(random, 300, tumours), random.beta(6, 14, (300, 30))


def dm_matrix(folder: Path, genes: int) -> tuple[Path]:
    """Three groups of genes in 700 patients."""
    from slideomics.files.matrices import Matrix
    from slideomics.files.tables import write_table

    random, patients = np.random.default_rng(0), _barcodes(700, "01A")
    prone = (random.random((3, len(patients))) < 0.4)[random.integers(3, size=genes)]
    changed = random.random(prone.shape) < np.where(prone, 0.85, 0.12)
    values: Any = (changed * random.uniform(0.2, 0.6, (genes, 1))).round(4)
    write_table(
        Matrix([f"G{gene}" for gene in range(genes)], patients, values).to_frame("gene"), folder / "dm.tsv"
    )
    return (folder / "dm.tsv",)
