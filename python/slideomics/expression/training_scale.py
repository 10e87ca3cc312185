"""Read new expression on the scale that a model was trained on."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from slideomics.errors import InputError
from slideomics.expression.ranking import Values
from slideomics.expression.scale import Scale, Survey, log_of_raw
from slideomics.files.matrices import Matrix
from slideomics.files.saved_models import storable

_OTHER_BASES = np.log2([10, np.e])


@storable("expression_scale")
@dataclass(frozen=True, eq=False)
class TrainingScale:
    given: Scale
    genes: list[str]
    means: NDArray[np.float64]
    """Of each gene, as the model took it."""
    deviations: NDArray[np.float64]

    @classmethod
    def of(cls, given: Scale, genes: list[str], logged: Values) -> "TrainingScale":
        return cls(given, genes, logged.mean(0, dtype=np.float64), logged.std(0, dtype=np.float64))

    def apply(self, survey: Survey) -> tuple[Matrix, str]:
        """Return the values as the model takes them, with a sentence that says how they were read."""
        expression, found, was_raw = survey.expression, survey.scale, self.given == "raw values"
        if found == "raw values" and was_raw:
            return survey.on_log_scale()
        if found == "raw values" or (found == "z-scores" and was_raw):
            raise self._mismatch(expression, found)
        if self.given != "z-scores" and self._are_raw(expression):
            logged = replace(expression, values=log_of_raw(expression.values))
            return logged, "Expression is low but raw, as in training, so it was logged: log2(x + 1)."
        return expression, "Expression is on the model's scale already, so it is used as it is."

    def _are_raw(self, expression: Matrix) -> bool:
        """Small values could be anything, so see which reading brings the genes to their training means."""
        column_of = {gene: column for column, gene in enumerate(self.genes) if self.deviations[column] > 0}
        rows = [row for row, gene in enumerate(expression.features) if gene in column_of]
        if not rows:
            return False
        columns = [column_of[expression.features[row]] for row in rows]
        values = np.nan_to_num(expression.values[rows])
        means, deviations, level = self.means[columns], self.deviations[columns], values.mean(1)

        def distance(read: NDArray[np.floating]) -> float:
            return float(np.median(np.abs(read - means) / deviations))

        as_raw, as_given = distance(log_of_raw(values).mean(1)), distance(level)
        rivals = {
            "logarithms to another base": min(distance(level * f) for f in (*_OTHER_BASES, *1 / _OTHER_BASES))
        }
        if (values < 0).any():
            rivals["z-scores"] = distance(means + level * deviations)
        if self.given == "raw values":
            own = min(as_raw, as_given)
        else:
            own, rivals["raw values"] = as_given, as_raw
        rival = min(rivals, key=rivals.__getitem__)
        # The mean of a few patients strays by chance.
        if own > 0.25 + 2 / np.sqrt(values.shape[1]) and rivals[rival] < own / 2:
            raise self._mismatch(expression, rival)
        return own < as_given

    def _mismatch(self, expression: Matrix, found: str) -> InputError:
        wanted = "the raw TPM" if self.given == "raw values" else "values that were prepared as in training"
        return InputError(
            f"{expression.source} seems to hold {found}, and the model was trained on {self.given}; give "
            f"{wanted}"
        )
