"""What the text of a cell means: a missing value, a number, or text that must stay text."""

from collections.abc import Callable

import polars as pl

from slideomics.errors import InputError
from slideomics.files import names

_FORMULA_START = r"[=+\-@]"
_COMMA_GROUPS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_POINT_GROUPS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"


def guarded(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return text.str.replace(f"^({_FORMULA_START})", "'$1")


def unguarded(text: pl.Expr) -> pl.Expr:
    """Trim text, and undo `guarded` and the `="007"` with which exports keep leading zeros."""
    text = text.str.strip_chars().str.replace(r'^="(.*)"$', "$1")
    return text.str.replace(f"^'({_FORMULA_START})", "$1")


def cleaned(text: pl.Expr) -> pl.Expr:
    """Trim text, and make every spelling of a missing value null."""
    text = unguarded(text)
    return pl.when(~text.str.to_lowercase().is_in(names.MISSING)).then(text)


def may_be_thousands(cells: pl.Series) -> str | None:
    """Return a cell such as "22.215", if every point in these cells could stand between thousands."""
    pointed = cells.filter(cells.str.contains(".", literal=True))
    if pointed.str.contains(",").any() or pointed.str.ends_with(".000").all():
        return None
    return pointed[0] if pointed.str.contains(_POINT_GROUPS).all() else None


def to_numbers(cells: pl.Series, place: Callable[[int], str]) -> pl.Series:
    """Read cells as numbers in the locale that they show. `place` names a cell for an error."""
    text = cells.to_frame("cell").select(cleaned(pl.col("cell"))).to_series()
    text = text.str.replace("−", "-").str.replace_all(r"(\d)[\s'’](\d{3})", "$1$2")  # noqa: RUF001
    with_comma = text.filter(text.str.contains(",", literal=True))
    if with_comma.is_empty():
        plain = text
    elif not with_comma.str.contains(_COMMA_GROUPS).all():
        points = text.filter(text.str.contains(".", literal=True))
        # Beside decimal commas, a point marks thousands only if some cell shows both.
        if len(points) and not (points.str.contains(_POINT_GROUPS).all() and points.str.contains(",").any()):
            at = (text == points[0]).arg_true()[0]
            raise InputError(
                f"{place(at)}: {text[at]!r} stands beside {with_comma[0]!r}; use one decimal mark throughout"
            )
        ungrouped = text.str.replace_all(".", "", literal=True)
        plain = ungrouped.zip_with(text.str.contains(_POINT_GROUPS).fill_null(False), text)
        plain = plain.str.replace(",", ".", literal=True)
    elif text.str.contains(r"\.|,.*,").any():
        plain = text.str.replace_all(",", "", literal=True)
    else:
        at = text.str.contains(",", literal=True).arg_true()[0]
        raise InputError(
            f"{place(at)}: the comma in {text[at]!r} may mark decimals or thousands; "
            "save the file with decimal points and no thousands separator"
        )
    numbers = plain.cast(pl.Float64, strict=False)
    wrong = (numbers.is_null() & (text.str.to_lowercase() != "none")).arg_true()
    if not wrong.is_empty():
        raise InputError(f"{place(wrong[0])}: {cells[wrong[0]]!r} is not a number")
    return numbers.alias(cells.name)
