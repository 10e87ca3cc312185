"""Put expression on a log scale, unless it is on one already."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from slideomics.errors import InputError
from slideomics.files.matrices import Matrix

MAX_LOG_VALUE = 30
"""No logarithm of TPM, counts or intensities comes near this."""
MAX_NEGATIVE_SHARE = 0.25
"""Batch correction leaves a few raw values below 0. Of z-scores, which can be large too, about half are."""

Scale = Literal["raw values", "logarithms", "z-scores"]


def log_of_raw(values: NDArray[np.floating]) -> NDArray[np.floating]:
    logged: NDArray[np.floating] = np.log2(values.clip(0) + 1)
    return logged


@dataclass(frozen=True, eq=False)
class Survey:
    """Expression as it was given, with its range and the scale that it seems to be on."""

    expression: Matrix
    low: float
    high: float
    scale: Scale

    @classmethod
    def of(cls, expression: Matrix) -> "Survey":
        """Logarithms that are often negative pass for z-scores."""
        values = expression.values
        low, high = float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))
        if np.isnan(low):
            raise InputError(f"{expression.source} holds only missing values")
        if np.isinf([low, high]).any():
            raise InputError(
                f"{expression.source} holds infinite values, as the log of 0 gives; "
                "give the raw TPM, or log2(TPM + 1)"
            )
        if low < 0 and (values < 0).sum() > MAX_NEGATIVE_SHARE * (~np.isnan(values)).sum():
            return cls(expression, low, high, "z-scores")
        return cls(expression, low, high, "logarithms" if high <= MAX_LOG_VALUE else "raw values")

    def on_log_scale(self) -> tuple[Matrix, str]:
        """Return log2(x + 1) of raw values and any others as they are, with a sentence that says which."""
        extent = f"Expression runs from {self.low:.3g} to {self.high:,.5g}"
        if self.high <= MAX_LOG_VALUE:
            return self.expression, f"{extent}, so it is taken as logged already."
        if self.scale == "z-scores":
            return self.expression, f"{extent}, so it is taken as z-scores and used as it is."
        logged = replace(self.expression, values=log_of_raw(self.expression.values))
        clipped = ", with negative x as 0" if self.low < 0 else ""
        return logged, f"{extent}, so it was logged: log2(x + 1){clipped}."
