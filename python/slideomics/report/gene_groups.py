"""The page of `groups`: clustered heatmap, each group's cut, and word clouds."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image
from wordcloud import WordCloud

from slideomics.errors import count
from slideomics.expression.enrichment import Enrichment
from slideomics.methylation.gene_groups import MAX_CLUSTERED, Grouping, ward_tree
from slideomics.report.charts import chart
from slideomics.report.cluster_maps import Side, cluster_map
from slideomics.report.enrichment import enrichment_section
from slideomics.report.page import Page, Picture, Section
from slideomics.report.sheets import LINE_PX, blank, colour_scale, key, sheet
from slideomics.report.style import BLUE, GREEN, GREY, HALF_PX, RED, THIRD_PX, font

MOST_GROUPS_DRAWN = 12
WORDS_IN_A_CLOUD = 60
_GROUP_COLOURS = GREEN, "black"
"""Blue, orange, red and grey stand for methylation on this page."""


def groups_page(grouping: Grouping, enriched: dict[str, Enrichment], notes: list[str]) -> Page:
    dm, genes, cuts = grouping.dm_values, grouping.genes, grouping.cuts
    sizes = np.bincount(genes.group_of_gene)
    table = pl.DataFrame(
        {
            "Group": [cut.name for cut in cuts],
            "Genes": sizes,
            "Cut": [cut.threshold if np.isfinite(cut.threshold) else None for cut in cuts],
            "Labelled 0": [int((1 - cut.labels).sum()) for cut in cuts],
            "Labelled 1": [int(cut.labels.sum()) for cut in cuts],
            "Labels that the other fit changes": [cut.unstable for cut in cuts],
        }
    )
    chosen = "as asked"
    if len(genes.silhouettes) > 1:
        best, second = sorted(genes.silhouettes.values(), reverse=True)[:2]
        chosen = f"the number with the best silhouette ({best:.2f}; the next best has {second:.2f})"
    fit = (
        "run to convergence; the published fit stops early"
        if grouping.converged
        else "stopped early, as published; --converged runs it to the end"
    )
    drawn = f" The {MOST_GROUPS_DRAWN} largest groups are drawn." if len(cuts) > MOST_GROUPS_DRAWN else ""
    return Page(
        "Gene groups",
        [
            f"{count(len(dm.features), 'gene')} in {count(len(cuts), 'group')} "
            f"({', '.join(map(str, sizes))}). Each of {len(dm.samples):,} patients is labelled 1 "
            "for a group if their mean DM value reaches its cut, and 0 otherwise."
        ],
        [
            Section(
                "Gene groups",
                [
                    f"The genes' Ward tree was cut into {count(len(cuts), 'group')}, {chosen}.",
                    Picture(
                        "dm_heatmap",
                        "DM values: red is more methylated than normal tissue, and blue less. The strip at "
                        "the left changes colour from one group to the next.",
                        _heatmap(grouping),
                    ),
                    Picture(
                        "word_clouds",
                        "Each group's genes, larger for a larger mean absolute DM value. "
                        "In the median patient an orange gene is hypermethylated, a blue one hypomethylated, "
                        f"and a grey one normal.{drawn}",
                        _word_clouds(grouping),
                    ),
                ],
            ),
            Section(
                "Patients' labels",
                [
                    f"Two Gaussians were fitted to each group's mean DM values. The fit was {fit}.",
                    table,
                    Picture(
                        "cuts",
                        f"Each group's mean DM value in each patient.{drawn}",
                        _distributions(grouping),
                    ),
                ],
            ),
            enrichment_section(enriched),
            Section("Samples left out", notes),
        ],
        [cut.caveat(grouping.converged) for cut in cuts if cut.is_doubtful],
    )


def _heatmap(grouping: Grouping) -> bytes:
    values, genes = grouping.dm_values.values, grouping.genes
    # A picture cannot show more patients than this, and their tree would take quadratic memory.
    values = values[:, :: -(-values.shape[1] * 10 // MAX_CLUSTERED)]
    limit = float(np.quantile(np.abs(values), 0.99)) or 1
    scale, groups = (-limit, 0, limit), genes.group_of_gene.tolist()
    # Coloured from the top down, so that neighbours differ.
    from_the_top = dict.fromkeys(genes.group_of_gene[Side(genes.tree).order].tolist())
    colours = {group: _GROUP_COLOURS[place % 2] for place, group in enumerate(from_the_top)}
    rows, columns = Side(genes.tree, [colours[group] for group in groups]), Side(ward_tree(values.T)[0])
    names = [grouping.cuts[group].name for group in groups]
    panel = cluster_map(values, scale, rows, columns, names, "Patients", 560)
    return sheet([panel], [colour_scale("DM value", *scale, clipped=True)])


def _distributions(grouping: Grouping) -> bytes:
    cuts = grouping.cuts[:MOST_GROUPS_DRAWN]
    panels: list[Image.Image] = []
    for cut in cuts:
        with chart(panels, HALF_PX if len(cuts) in (1, 2, 4) else THIRD_PX, 340, cut.name) as axes:
            everyone, edges = np.histogram(cut.means, 36)
            axes.stairs(everyone, edges, fill=True, color=RED)
            axes.stairs(np.histogram(cut.means[cut.labels == 0], edges)[0], edges, fill=True, color=BLUE)
            axes.axvline(cut.threshold, color="black")
            axes.axvline(cut.other_threshold, color="black", linestyle=":")
            axes.locator_params("x", nbins=4)
            axes.locator_params("y", nbins=4, integer=True)
            axes.set(xlabel="Mean DM value", ylabel="Patients")
    keys = [
        key("■", BLUE, "Labelled 0"),
        key("■", RED, "Labelled 1"),
        key("┃", "black", "Cut"),
        key("┇", "black", "The other fit's cut"),
    ]
    return sheet(keys, panels)


def _word_clouds(grouping: Grouping) -> bytes:
    symbols = np.array([name.partition("---")[0] or "?" for name in grouping.dm_values.features])
    panels = []
    for group, cut in enumerate(grouping.cuts[:MOST_GROUPS_DRAWN]):
        members = grouping.genes.group_of_gene == group
        cloud = _cloud(symbols[members], grouping.dm_values.values[members])
        panel, pen = blank(HALF_PX, cloud.height + LINE_PX + 16)
        pen.text((HALF_PX // 2, 4), cut.name, "black", font(), "ma")
        panel.paste(cloud, ((HALF_PX - cloud.width) // 2, LINE_PX + 4))
        pen.rectangle((6, LINE_PX, HALF_PX - 7, panel.height - 8), outline=GREY)
        panels.append(panel)
    return sheet(panels)


def _cloud(symbols: NDArray[np.str_], values: NDArray[np.floating]) -> Image.Image:
    strengths, medians = np.abs(values).mean(1) + 1e-9, np.median(values, 1)
    # Where a gene has several probe clusters, the strongest comes last and stands for it.
    order = np.argsort(strengths, kind="stable")
    state = dict(zip(symbols[order], np.sign(medians[order]), strict=True))
    cloud = WordCloud(
        width=280,
        height=180,
        scale=2,
        margin=4,
        max_words=WORDS_IN_A_CLOUD,
        max_font_size=28,
        background_color="white",
        prefer_horizontal=1,
        relative_scaling=1,
        random_state=0,
        color_func=lambda word, **_: {1: RED, 0: GREY, -1: BLUE}[state[word]],
    )
    weights = dict(zip(symbols[order], strengths[order], strict=True))
    return cloud.generate_from_frequencies(weights).to_image()
