"""Enriched terms, written larger the more significant they are."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from slideomics.expression.enrichment import SIGNIFICANT, Enrichment
from slideomics.report.charts import BELOW_PX, POINTS_A_PX, chart
from slideomics.report.page import Block, Picture, Section
from slideomics.report.sheets import sheet
from slideomics.report.style import BLUE, GREY, SMALL_TEXT_PX, WIDEST_PANEL_PX, fitted

MOST_TERMS = 15
FEWEST_TERMS = 5


def terms_figure(result: Enrichment) -> bytes:
    terms = result.terms.head(int(np.clip(len(result.significant), FEWEST_TERMS, MOST_TERMS)))
    strengths = np.abs(np.log10(terms["adjusted_p"].to_numpy()))
    border = -np.log10(SIGNIFICANT)
    colours = [BLUE if strength > border else GREY for strength in strengths]
    panels: list[Image.Image] = []
    with chart(panels, WIDEST_PANEL_PX, BELOW_PX + 20 + 48 * len(terms)) as axes:
        rows = np.arange(len(terms))
        axes.barh(rows, strengths, 0.3, color=colours)
        # Only across the bars, so that it strikes no name out.
        axes.vlines(np.full(len(rows), border), rows - 0.22, rows + 0.25, color="black", linewidth=1.2)
        for row, (term, strength) in enumerate(zip(terms["term"], strengths, strict=True)):
            size_px = round(SMALL_TEXT_PX + 6 * strength / max(strengths[0], 2 * border))
            name = fitted(term.replace("_", " "), WIDEST_PANEL_PX - 50, size_px)
            axes.text(0, row - 0.3, name, size=size_px * POINTS_A_PX)
        axes.spines["left"].set_visible(False)
        axes.locator_params("x", nbins=6)
        axes.set(
            xlabel="−log10 of the adjusted p-value", xlim=(0, None), ylim=(len(rows) - 0.6, -0.7), yticks=[]
        )
    return sheet(panels)


def enrichment_section(results: Mapping[str, Enrichment]) -> Section:
    """Show the leading terms of each named gene list."""
    blocks: list[Block] = []
    for number, (name, result) in enumerate(results.items()):
        blocks.append(f"{name}: {result.summary()}")
        if not result.terms.is_empty():
            caption = f"{name}: the leading gene sets. The black marks are at an adjusted p of {SIGNIFICANT}."
            blocks.append(Picture(f"enrichment_{number}", caption, terms_figure(result)))
    return Section("Enriched gene sets", blocks)
