"""From per-sample files to gene groups."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benches.speed.inputs.methylation import SAMPLES, beta_cohort, dm_matrix, gene_betas, sesame_files
from benches.speed.inputs.tables import gene_sets
from benches.speed.task import Command, Task

Betas = NDArray[np.float64]
BETA_SIZES = "27K, 450K, EPIC v2 × {} samples"


def our_join(folder: Path) -> object:
    from slideomics.studies.matrix import matrix

    return matrix(folder, out="betas.parquet")


def our_reading(folder: Path) -> object:
    from slideomics.gdc.beta_files import beta_scanner
    from slideomics.gdc.downloads import find_files
    from slideomics.gdc.joining import Reader, join_files
    from slideomics.gdc.probes import merge_probes

    reader = Reader("probe", np.float32, beta_scanner(), merge_probes)
    return join_files(find_files([folder]), reader, intersect=False)


def polars_reading(folder: Path) -> Any:
    """With the order of the probes checked."""
    import polars as pl

    schema = {"probe": pl.String, "beta": pl.Float32}
    columns: list[pl.Series] = []
    for path in sorted(folder.iterdir()):
        probes, betas = pl.read_csv(
            path, separator="\t", has_header=False, schema=schema, null_values="NA", quote_char=None
        )
        columns = columns or [probes]
        if not probes.equals(columns[0]):
            raise ValueError(f"{path} has other probes")
        columns.append(betas.alias(path.name))
    return pl.DataFrame(columns)


def polars_join(folder: Path) -> None:
    polars_reading(folder).write_parquet("betas.parquet", compression="uncompressed", statistics=False)


def pandas_reading(folder: Path) -> object:
    import pandas as pd

    return pd.concat(
        [pd.read_csv(path, sep="\t", header=None, index_col=0) for path in folder.iterdir()], axis=1
    )


def our_mixtures(tumours: Betas, normals: Betas) -> object:
    """This also filters, tests against the normals and repairs, which the peers do not."""
    from slideomics.files.matrices import Matrix
    from slideomics.methylation.drivers import find_drivers

    matrices = (
        Matrix([f"G{i}" for i in range(len(values))], [f"S{j}" for j in range(values.shape[1])], values)
        for values in (tumours, normals, -tumours)
    )
    return find_drivers(*matrices, expression_column=np.arange(tumours.shape[1]))


def numpy_mixtures(tumours: Betas, _: Betas) -> object:
    from numpy_mixtures import choose_mixtures

    return choose_mixtures(tumours)


def numpy_mixtures_by_gene(tumours: Betas, normals: Betas) -> object:
    return [numpy_mixtures(row[None], normals) for row in tumours]


def scipy_groups(path: Path) -> None:
    """Ward's tree cut at the best silhouette, two Gaussians for each group, and a clustered heatmap."""
    import pandas as pd
    import seaborn
    from scipy.cluster.hierarchy import fcluster, linkage
    from sklearn.metrics import euclidean_distances, silhouette_score
    from sklearn.mixture import GaussianMixture

    values = pd.read_csv(path, sep="\t", index_col=0)
    tree, distances = linkage(values, "ward"), euclidean_distances(values)
    cuts = (fcluster(tree, groups, "maxclust") for groups in range(2, 11))
    means = values.groupby(
        max(cuts, key=lambda cut: silhouette_score(distances, cut, metric="precomputed"))
    ).mean()
    means.T.apply(lambda column: GaussianMixture(2).fit_predict(column.to_frame())).to_csv("labels.csv")
    seaborn.clustermap(values, row_linkage=tree, method="ward").savefig("heatmap.png")


def gseapy_enrich(genes: Path, sets: Path) -> None:
    import gseapy

    gseapy.enrich(genes.read_text().split(), str(sets), background=20_000, outdir="out", format="png")


_JOIN = {"unit": "{} SeSAMe files", "sizes": (10, 100, 1_000), "inputs": sesame_files}
TASKS = [
    Task(
        "Read and join beta files",
        ours=our_reading,
        peers={"polars": polars_reading, "pandas": pandas_reading},
        one_core=True,
        **_JOIN,
    ),
    Task("`matrix` in Python", ours=our_join, peers={"polars": polars_join}, one_core=True, **_JOIN),
    Task(
        "`slideomics matrix`",
        ours=Command(lambda folder: ["matrix", folder, "--out", "betas.parquet"]),
        peers={"polars": polars_join},
        **_JOIN,
    ),
    Task(
        "Beta mixtures",
        "300 genes × {} tumours",
        (30, 300, 3_000),
        gene_betas,
        our_mixtures,
        {"numpy, all genes at once": numpy_mixtures, "numpy, gene by gene": numpy_mixtures_by_gene},
        one_core=True,
    ),
    Task(
        "`slideomics methylmix`",
        BETA_SIZES,
        SAMPLES,
        beta_cohort,
        Command(
            lambda cohort: [
                *("methylmix", "--tumour", cohort.betas, "--expression", cohort.tpm),
                *("--annotation", cohort.annotation, "--out", "out"),
            ]
        ),
    ),
    Task(
        "`slideomics groups`",
        "{} genes × 700",
        (120, 1_200, 12_000),
        dm_matrix,
        Command(lambda path: ["groups", path, "--out", "out"]),
        {"SciPy and seaborn": scipy_groups},
    ),
    Task(
        "`slideomics enrich`",
        "{} sets",
        (50, 3_500, 35_000),
        gene_sets,
        Command(lambda genes, sets: ["enrich", genes, "--gene-sets", sets, "--out", "terms.tsv"]),
        {"GSEApy": gseapy_enrich},
    ),
]
