"""Expression, gene sets, clinical files and plain tables."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def number(_: Path, size: int) -> tuple[int]:
    return (size,)


def expression(_: Path, patients: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    return np.random.default_rng(0).standard_normal((patients, 10_000), np.float32), np.arange(patients) % 2


def fusion_files(folder: Path, patients: int) -> tuple[Path, Path]:
    """The TPM of 19,900 genes, and a clinical table that holds the label too."""
    from fusion_cohorts import fusion_cohort
    from slideomics.files.tables import write_table

    cohort = fusion_cohort(patients, 19_900)
    write_table(cohort.tpm.to_frame("gene"), folder / "tpm.parquet")
    write_table(cohort.clinical, folder / "clinical.tsv")
    return folder / "tpm.parquet", folder / "clinical.tsv"


def gene_sets(folder: Path, count: int) -> tuple[Path, Path]:
    """A list of 300 genes, and sets of about 100. The first twenty sets favour the listed genes."""
    random, genes = np.random.default_rng(0), np.array([f"G{gene}" for gene in range(20_000)])
    (folder / "genes.txt").write_text("\n".join(genes[:300]) + "\n")
    with (folder / "sets.gmt").open("w") as file:
        for term in range(count):
            size = int(np.clip(random.lognormal(4.2, 0.9), 10, 1000))
            members = genes[random.choice(2000 if term < 20 else len(genes), size, replace=False)]
            print(f"SET_{term}", "simulated", *members, sep="\t", file=file)
    return folder / "genes.txt", folder / "sets.gmt"


def clinical_xml(folder: Path, patients: int) -> tuple[Path]:
    from clinical_files import Case, write_xml

    events = [(), (("Distant Metastasis", "Lung", 400),), ()]
    cases = [Case(f"TCGA-AA-{number:04}", events=events[number % 3]) for number in range(patients)]
    write_xml(folder / "files", cases)
    return (folder / "files",)


def _sheet(rows: int) -> Any:
    """Ids, 25 columns of numbers and 25 of words, with gaps."""
    import polars as pl

    random = np.random.default_rng(0)
    numbers = {f"value_{j}": random.normal(size=rows).round(3) for j in range(25)}
    words = {f"state_{j}": random.choice(["yes", "no", "not reported"], rows) for j in range(25)}
    return pl.DataFrame({"patient": [f"P{row}" for row in range(rows)], **numbers, **words})


def csv_table(folder: Path, rows: int) -> tuple[Path]:
    _sheet(rows).write_csv(folder / "table.csv")
    return (folder / "table.csv",)


def workbook(folder: Path, rows: int) -> tuple[Path]:
    _sheet(rows).write_excel(folder / "table.xlsx")
    return (folder / "table.xlsx",)


def text_matrix(folder: Path, samples: int) -> tuple[Path]:
    """20,000 rows of values with four decimals, of which 2% are NA."""
    import polars as pl

    random = np.random.default_rng(0)
    values = random.random((20_000, samples), np.float32)
    values[values < 0.02] = np.nan
    frame = pl.DataFrame(values, [f"S{sample}" for sample in range(samples)], nan_to_null=True)
    frame.insert_column(0, pl.Series("probe", [f"cg{row:08}" for row in range(len(values))]))
    frame.write_csv(folder / "matrix.tsv", separator="\t", null_value="NA", float_precision=4)
    return (folder / "matrix.tsv",)


def gdc_files(folder: Path, count: int) -> tuple[Path, int]:
    """A file of 4 MB, and how many times a server is to offer it."""
    (folder / "counts.tsv").write_bytes(np.random.default_rng(0).bytes(4_000_000))
    return folder / "counts.tsv", count
