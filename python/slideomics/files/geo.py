"""The table of samples that stands above a GEO series matrix."""

import polars as pl

from slideomics.files.lines import split


def geo_samples(remarks: list[str]) -> pl.DataFrame | None:
    """Turn the `!Sample_` lines of a series matrix into columns, one for each characteristic."""
    rows = [split(line, "\t") for line in remarks if line.lstrip('"').startswith("!Sample_")]
    accessions = next((row[1:] for row in rows if row[0] == "!Sample_geo_accession"), None)
    if accessions is None:
        return None
    samples = [{"sample": accession} for accession in accessions]
    for field, *cells in rows:
        for sample, cell in zip(samples, cells, strict=False):
            if field.startswith("!Sample_characteristics"):
                name, colon, value = cell.partition(":")
                if colon:
                    sample.setdefault(name.strip(), value)
            elif field in ("!Sample_title", "!Sample_source_name_ch1"):
                sample[field.removeprefix("!Sample_").removesuffix("_ch1")] = cell
    return pl.DataFrame(samples, infer_schema_length=None)
