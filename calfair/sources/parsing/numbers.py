"""Read numbers as people write them: `0,5`, `1,234.50`, `45%`, `€ 12`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calfair.sources.parsing.text import (
    AmbiguousError,
    by_distinct,
    cast_or_none,
    mask,
    matches,
    only_where,
)

_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_SAMPLE = 1_000
_WITH_POINT = r"^[+-]?((\d+|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?$"
_WITH_COMMA = r"^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][+-]?\d{1,3})?$"


@dataclass
class NumberColumn:
    name: str
    decimal: str | None
    """The setting, which wins over what the cells show."""
    highest: float | None
    point_is_usual: bool
    """False where `2.500` is as likely to be 2500: among semicolons, or on a scale of thousands."""
    memory: dict[str, str]

    def parse(self, text: pa.Array) -> np.ndarray:
        if self.point_is_usual and not self.decimal and self._key not in self.memory:
            self._refuse_grouped(text.slice(0, _SAMPLE))
        if self.point_is_usual and self.decimal != "," and self._key not in self.memory:
            plain = cast_or_none(text, pa.float64())
            if plain is not None:
                return plain.to_numpy(zero_copy_only=False)
        return by_distinct(text, self._parse_distinct)

    @property
    def _key(self) -> str:
        return f"decimal:{self.name}"

    def _refuse_grouped(self, text: pa.Array) -> None:
        """No program writes `972` beside `3.470` for decimals: it keeps every zero, or none."""
        marked = text.filter(matches(text, "[.,]"))
        is_padded = matches(marked, r"\.\d\d0$").any() and matches(marked, _EITHER).all()
        if is_padded and matches(text, r"^\d{3}$").any():
            raise self._ambiguous(marked[0])

    def _ambiguous(self, example: pa.Scalar) -> AmbiguousError:
        return AmbiguousError(
            f"In column {self.name!r}, {example} could hold a decimal mark or a thousands mark. "
            'Set `source.decimal` (or --decimal) to "." or ",".'
        )

    def _parse_distinct(self, text: pa.Array) -> np.ndarray:
        bare, percent = _without_units(text)
        point, comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
        either = matches(bare, _EITHER)
        if (only_point := (point & ~comma).any()) != (comma & ~point).any():
            self.memory[self._key] = "." if only_point else ","
        as_comma = comma & ~point
        if either.any():
            as_comma[either] = self._comma_is_decimal(bare.filter(either))
        swapped = pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", ".")
        standard = pc.if_else(as_comma, swapped, pc.replace_substring(bare, ",", ""))
        numbers = only_where(standard, point | comma).cast(pa.float64())
        return self._scaled(numbers.to_numpy(zero_copy_only=False), percent)

    def _comma_is_decimal(self, unclear: pa.Array) -> np.ndarray | bool:
        if mark := self.decimal or self.memory.get(self._key):
            return mark == ","
        has_comma = mask(pc.match_substring(unclear, ","))
        too_large_as_thousands = self.highest is not None and self.highest < 1000
        if too_large_as_thousands or (self.point_is_usual and not has_comma.any()):
            return has_comma
        raise self._ambiguous(unclear[int(has_comma.argmax())])

    def _scaled(self, numbers: np.ndarray, percent: np.ndarray) -> np.ndarray:
        if self.highest == 100 or not percent.any():
            return numbers
        # Rounded so that 0.7% is the same float as 0.007, which matters at a threshold.
        return np.where(percent, np.round(numbers / 100, 15), numbers)


def _without_units(text: pa.Array) -> tuple[pa.Array, np.ndarray]:
    if not matches(text, r"[^0-9.,eE+-]").any():
        return text, np.zeros(len(text), bool)
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    bare = pc.replace_substring_regex(text, r"\s*%$|\s*\p{Sc}\s*", "")
    bare = pc.replace_substring_regex(bare, r"[ '’](\d{3})\b", r"\1")
    return bare, mask(pc.ends_with(text, "%"))
