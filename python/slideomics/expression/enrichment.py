"""Enrichr's statistics, computed locally."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from slideomics.errors import InputError, count, some

ENRICHR_BACKGROUND = 20_000
SIGNIFICANT = 0.05


def symbol(gene: str) -> str:
    """Drop MethylMix's cluster number, and letter case."""
    return gene.partition("---")[0].strip().upper()


def holds_any(sets: Mapping[str, Iterable[str]], genes: Iterable[str]) -> bool:
    """Whether any of the genes is in a set."""
    wanted = set(map(symbol, genes))
    return any(not wanted.isdisjoint(map(symbol, members)) for members in sets.values())


@dataclass(frozen=True, eq=False)
class Enrichment:
    terms: pl.DataFrame
    """A row for each gene set that holds a listed gene, the most significant first."""
    genes: int
    background: int
    unmatched: list[str]
    """The listed genes that no set holds."""
    outside: list[str]
    """The listed genes that were left out because the background lacks them."""

    @property
    def significant(self) -> pl.DataFrame:
        return self.terms.filter(pl.col("adjusted_p") < SIGNIFICANT)

    def summary(self) -> str:
        text = (
            f"{count(self.genes, 'gene')} against a background of {self.background:,}: "
            f"{count(len(self.significant), 'gene set')} with an adjusted p under {SIGNIFICANT}."
        )
        for genes, reason in (
            (self.unmatched, "In no set"),
            (self.outside, "Left out, as not in the background"),
        ):
            if genes:
                text += f" {reason}: {some(genes)}."
        return text


class GeneSets:
    """Gene sets with their background: a number of genes, or the genes that could have been listed."""

    def __init__(
        self, sets: Mapping[str, Iterable[str]], background: int | Collection[str] = ENRICHR_BACKGROUND
    ) -> None:
        known = cache(symbol)
        self._sets = {term: set(map(known, genes)) for term, genes in sets.items()}
        self._universe = None if isinstance(background, int) else set(map(symbol, background))
        self.background = background if isinstance(background, int) else len(self._universe or ())
        if self._universe is not None:
            self._sets = {term: genes & self._universe for term, genes in self._sets.items()}
        self._members: set[str] = set().union(*self._sets.values())
        if not self._members:
            raise InputError("no gene of the background is in a gene set; give both as gene symbols")

    def test(self, genes: Iterable[str]) -> Enrichment:
        """Test each set for holding more of `genes` than chance would give it."""
        from scipy.stats import false_discovery_control, hypergeom

        given = set(map(symbol, genes))
        listed = given if self._universe is None else given & self._universe
        hits = {term: shared for term, members in self._sets.items() if (shared := members & listed)}
        overlap = np.array([len(shared) for shared in hits.values()], np.int64)
        size = np.array([len(self._sets[term]) for term in hits], np.int64)
        in_neither = self.background - size - len(listed) + overlap
        if (in_neither < 0).any() or self.background < 1:
            raise InputError(
                f"a background of {self.background:,} genes cannot hold the list and a gene set; "
                "raise --background, or give it a file of the genes that were measured"
            )
        # Most sets of a large collection share their overlap and size with others.
        kinds, kind = np.unique([overlap, size], axis=1, return_inverse=True)
        p = hypergeom.sf(kinds[0] - 1, self.background, kinds[1], len(listed))[kind].clip(
            np.finfo(float).tiny, 1
        )
        odds_ratio = overlap * in_neither / np.maximum((size - overlap) * (len(listed) - overlap), 1)
        terms = pl.DataFrame(
            {
                "term": pl.Series(list(hits), dtype=pl.String),
                "overlap": overlap,
                "set_size": size,
                "p": p,
                "adjusted_p": false_discovery_control(p) if hits else p,
                "odds_ratio": odds_ratio,
                "combined_score": np.abs(np.log(p)) * odds_ratio,
                "genes": pl.Series([";".join(sorted(shared)) for shared in hits.values()], dtype=pl.String),
            }
        )
        unmatched, outside = sorted(listed - self._members), sorted(given - listed)
        return Enrichment(terms.sort("p", "term"), len(listed), self.background, unmatched, outside)
