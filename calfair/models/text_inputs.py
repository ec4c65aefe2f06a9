"""Spell a lead's categories as a CatBoost model learned them.

The model keeps only hashes of its categories, so they cannot be listed and matched. It can be
asked, though, whether it tells a given text from one that it has never seen.
"""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pycountry

from calfair.models.boosters import CatBoost
from calfair.models.layout import as_flag
from calfair.spelling import MISSING

UNSEEN = "(unseen)"
# CatBoost refuses a blank category, so its users fill in one of these.
_BLANKS = ["nan", "", "None", "<NA>", "missing", "Missing", "MISSING", "unknown", "Unknown"]
_BLANKS += ["UNKNOWN", "NaN", "none", "NONE", "null", "NULL", "N/A", "n/a", "-999", "-1", "?", "-"]
# It hashes a boolean as 1 or 0.
_FLAGS = {1.0: ["1", "True", "true", "yes", "Yes"], 0.0: ["0", "False", "false", "no", "No"]}


@dataclass
class TextInput:
    """One categorical input, with each CatBoost model that reads it and its position there."""

    is_imputed: bool
    readers: list[tuple[CatBoost, int]] = field(default_factory=list)
    cells: list[str] = field(default_factory=list)
    """The cell behind each code."""
    _spelled: list[str | float] = field(default_factory=list)

    def decode(self, codes: np.ndarray) -> pd.Series:
        """The text for each code. Code -1 is an unseen value."""
        if new := self.cells[len(self._spelled) :]:
            self._spelled += self._spell(new)
        return pd.Series(np.array([*self._spelled, UNSEEN], dtype=object)[codes], dtype=object)

    def _spell(self, cells: list[str]) -> list[str | float]:
        """Each cell as it is, unless the model knows only another spelling of it."""
        flags = as_flag(cells)
        options = [_spellings(cell, flag) for cell, flag in zip(cells, flags, strict=True)]
        doubtful = sorted({text for texts in options for text in texts})
        known = set().union(
            *(model.tells_apart(at, doubtful, UNSEEN) for model, at in self.readers)
        )
        return [
            np.nan
            if cell == MISSING and self.is_imputed
            else next((text for text in texts if text in known), texts[0])
            for cell, texts in zip(cells, options, strict=True)
        ]


def _spellings(cell: str, flag: float) -> list[str]:
    """The cell, then the other ways to write the same blank, boolean, integer or country."""
    if cell == MISSING:
        return _BLANKS
    # A cell is read without its padding, which the model may have been fitted with.
    texts = [cell, f" {cell}", f"{cell} ", cell.removesuffix(".0"), *_FLAGS.get(flag, ())]
    texts += [f"{cell}.0"] if cell.isdigit() else []
    with suppress(LookupError):
        # A number would be looked up as a country's numeric code.
        if not cell.isdigit():
            country = pycountry.countries.lookup(cell)
            texts += [country.alpha_2, country.alpha_3, country.name]
    return list(dict.fromkeys(texts))
