"""The one report: a self-contained HTML page, with its figures also as files."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from slideomics._core import __version__

MOST_ROWS_SHOWN = 200
_PHOTOGRAPH_BYTES = 300_000
"""A figure whose PNG is larger goes into the page as a JPEG, at a fraction of the size."""
_PHONE_CHARACTERS = 44


@dataclass(frozen=True)
class Picture:
    name: str
    """The file name in `figures/`."""
    caption: str
    png: bytes
    """A `sheet`."""


@dataclass(frozen=True)
class Tile:
    link: str
    """The address of a picture beside the page."""
    name: str
    note: str


@dataclass(frozen=True)
class Gallery:
    tiles: Sequence[Tile]


Block = str | Picture | Gallery | pl.DataFrame
"""A paragraph, a figure, many small pictures or a table."""


def first_rows(table: pl.DataFrame, file: str) -> list[Block]:
    """Show as much of a table as a page should, and name the file that holds all of it."""
    return (
        [table] if len(table) <= MOST_ROWS_SHOWN else [table.head(MOST_ROWS_SHOWN), f"{file} holds the rest."]
    )


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    headlines: Sequence[str]
    """The result in plain words."""
    sections: Sequence[Section]
    caveats: Sequence[str] = ()
    """What a reader must know before trusting the headlines."""

    def html(self) -> str:
        from jinja2 import Environment, PackageLoader

        templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
        templates.filters.update(embedded=_embedded, cell=_cell)
        templates.tests["picture"] = lambda block: isinstance(block, Picture)
        templates.tests["gallery"] = lambda block: isinstance(block, Gallery)
        templates.tests["wide"] = _is_wide
        return templates.get_template("page.html").render(page=self, version=__version__)

    def write(self, folder: Path) -> None:
        """Write `report.html` and `figures/`."""
        (folder / "report.html").write_text(self.html(), encoding="utf-8")
        for picture in (b for section in self.sections for b in section.blocks if isinstance(b, Picture)):
            (folder / "figures").mkdir(exist_ok=True)
            (folder / "figures" / f"{picture.name}.png").write_bytes(picture.png)


def _embedded(picture: Picture) -> dict[str, object]:
    from PIL import Image

    from slideomics.report.sheets import panels_of

    image, kind, data = Image.open(io.BytesIO(picture.png)), "png", picture.png
    if len(data) > _PHOTOGRAPH_BYTES:
        image.save(file := io.BytesIO(), "jpeg", quality=90, subsampling="4:4:4")
        kind, data = "jpeg", file.getvalue()
    address = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return {"address": address, "width": image.width, "height": image.height, "groups": panels_of(image)}


def _is_wide(table: pl.DataFrame) -> bool:
    """Tell whether the columns are too many for a phone, even with a line for each word."""
    words = (" ".join([column.name, *map(_cell, column)]).replace("-", "- ").split() for column in table)
    return sum(max(map(len, column), default=0) + 1 for column in words) > _PHONE_CHARACTERS


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) >= 0.001 or value == 0 else f"{value:.1e}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else "–" if value is None else str(value)
