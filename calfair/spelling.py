"""Recognise a group, a yes or a no, however it is spelled: `DE` and `germany ` are one country."""

import gettext
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pycountry
from numpy.typing import ArrayLike

from calfair.dtypes import TEXT
from calfair.errors import DataError

MISSING = "(missing)"
MAX_GROUPS = 2_000

# `NA` is not here: it is Namibia, or North America. Nor is `none`, a real level of many attributes.
_BLANK = {"", "null", "n/a", "#n/a", "nan", "<na>", "\\n", "-", MISSING}
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\ufeff]")
_WHOLE_FLOAT = re.compile(r"-?\d+\.0")
_YES = "1|true|t|yes|y|won|win|closed won|closedwon|converted|selected|ja|wahr|oui|vrai|si|sí|sim"
_NO = "0|false|f|no|n|lost|loss|closed lost|closedlost|not converted|not selected|nein|falsch|non"
_NO += "|faux|nee|não"
FLAGS = dict.fromkeys(_YES.split("|"), 1.0) | dict.fromkeys(_NO.split("|"), 0.0)
"""By `as_word`."""
_PLAIN_FLAGS = {"1", "0", "true", "false", "yes", "no"}
_MERGES_NAMED = 5
_LANGUAGES = ("de", "es", "fr", "it", "nl", "pt")
_EVERYDAY_NAMES = {
    "AE": "UAE",
    "BA": "Bosnia",
    "BN": "Brunei",
    "CD": "DR Congo|DRC|Democratic Republic of the Congo",
    "CI": "Ivory Coast",
    "CV": "Cape Verde",
    "GB": "UK|Great Britain|Britain|Großbritannien",
    "GR": "EL",
    "KR": "Republic of Korea",
    "MK": "Macedonia",
    "MM": "Burma",
    "MO": "Macau",
    "NL": "Holland",
    "PS": "Palestine",
    "RU": "Russia|Russland|Rusia|Russie",
    "SZ": "Swaziland",
    "TL": "East Timor|TMP",
    "TR": "Turkey",
    "VA": "Vatican|Vatican City",
    "XK": "XK|XKX|Kosovo",
}


class Spellings:
    """The names of one attribute's groups. A name, once given, never changes."""

    def __init__(self, known: dict[str, str] | None = None) -> None:
        self.known = dict(known or {})

    def unify(self, values: pd.Series) -> pd.Series:
        """Give each value its group's name. A blank is `(missing)`."""
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        return _spread(self.names(distinct, np.bincount(codes), values.name), codes, values)

    def names(self, distinct: ArrayLike, counts: np.ndarray, column: object) -> list[str]:
        """The group of each distinct value. A new group takes its most frequent spelling."""
        self._refuse_too_many(len(counts), column, allowance=5)
        values = np.asarray(distinct, object)
        texts = [_tidy(value) for value in np.where(pd.isna(values), "", values)]
        self._learn([text for _, text in sorted(zip((-counts).tolist(), texts, strict=True))])
        self._refuse_too_many(len(set(self.known.values())), column)
        return [self.known.get(text.casefold(), MISSING) for text in texts]

    def find(self, name: str) -> str | None:
        """The group that `name` means, if the data has shown it."""
        key = _tidy(name).casefold()
        if key in _BLANK:
            return MISSING
        if key in self.known:
            return self.known[key]
        return self._by_country().get(_country(key)) if _are_countries([*self.known, key]) else None

    def notes(self, column: str) -> list[str]:
        """Say which codes and names were merged, so that a reader finds a country under any."""
        spelled: dict[str, list[str]] = {}
        for key, name in self.known.items():
            if key != name.casefold():
                spelled.setdefault(name, []).append(key.upper() if len(key) <= 3 else key.title())
        merges = [
            f"{_with_country(name)} includes {', '.join(sorted(others))}"
            for name, others in sorted(spelled.items())
        ]
        if len(merges) > _MERGES_NAMED:
            merges[_MERGES_NAMED:] = [f"and {len(merges) - _MERGES_NAMED} more countries likewise"]
        return [f"In {column}, {'; '.join(merges)}."] if merges else []

    def _learn(self, texts: list[str]) -> None:
        new = [text for text in texts if text.casefold() not in self.known]
        new = [text for text in new if text.casefold() not in _BLANK]
        if not new:
            return
        keys = [*self.known, *map(str.casefold, new)]
        merge = _are_countries(keys)
        by_country = self._by_country() if merge else {}
        if merge:
            new = _usual_style_first(new, keys)
        for text in new:
            key = text.casefold()
            code = _country(key) if merge else None
            self.known.setdefault(key, by_country.setdefault(code, text) if code else text)

    def _by_country(self) -> dict[str | None, str]:
        return {code: name for key, name in reversed(self.known.items()) if (code := _country(key))}

    @staticmethod
    def _refuse_too_many(count: int, column: object, allowance: int = 1) -> None:
        if count > MAX_GROUPS * allowance:
            raise DataError(
                f"Column {column!r} has {count:,} different values, and the limit is "
                f"{MAX_GROUPS:,} groups. Name a column that holds a group, such as the country."
            )


def match(values: pd.Series, categories: Iterable[Any]) -> pd.Series:
    """Each value as `categories` spells it, or null where it is none of them."""
    exact = {_tidy(category): str(category) for category in categories}
    spellings = Spellings({text.casefold(): name for text, name in exact.items()})
    codes, distinct = pd.factorize(values)
    blank = next((name for text, name in exact.items() if text.casefold() in _BLANK), None)
    names = [exact.get(text) or spellings.find(text) for text in map(_tidy, distinct)]
    # The last name is for nulls, whose code is -1.
    return _spread(
        [blank if name == MISSING else name for name in [*names, MISSING]], codes, values
    )


def as_word(cell: str) -> str:
    """A cell as it is compared with a yes, a no or a stage: `Closed_Won` is `closed won`."""
    word = " ".join(re.sub(r"(?<=[a-z])\s*[_-]\s*", " ", cell.casefold()).split())
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", word)


def is_same_word(one: str, other: str) -> bool:
    """Compare two results of `as_word`. `yes` is `true`, but `won` and `yes` may be two stages."""
    return one == other or ({one, other} <= _PLAIN_FLAGS and FLAGS[one] == FLAGS[other])


def share_of_countries(values: Iterable[str]) -> float:
    keys = {_tidy(value).casefold() for value in values} - _BLANK
    return sum(_country(key) is not None for key in keys) / max(len(keys), 1)


def _spread(names: list[Any], codes: np.ndarray, like: pd.Series) -> pd.Series:
    return pd.Series(pd.array(names, dtype=TEXT).take(codes), index=like.index, name=like.name)


def _tidy(value: Any) -> str:
    text = unicodedata.normalize("NFC", _INVISIBLE.sub(" ", str(value)))
    text = " ".join(text.split())
    return text[:-2] if _WHOLE_FLOAT.fullmatch(text) else text


def _usual_style_first(texts: list[str], keys: list[str]) -> list[str]:
    """Among `PRT` and `ESP`, a reader searches for `CHN`, even if more rows say `CN`."""
    styles = Counter(style for style, _ in {(min(len(k), 4), _country(k)) for k in keys})
    return sorted(texts, key=lambda text: -styles[min(len(text), 4)])


def _with_country(name: str) -> str:
    """A code with its country's name: `CHN (China)`."""
    country = len(name) <= 3 and pycountry.countries.get(alpha_2=_country(name.casefold()) or "")
    return f"{name} ({getattr(country, 'common_name', country.name)})" if country else name


def _are_countries(keys: list[str]) -> bool:
    """Half, because a country field collects typos, while `Mar` among months is not Morocco."""
    return share_of_countries(keys) >= 0.5


@cache
def _country(key: str) -> str | None:
    return _english_names().get(_letters(key)) or _translated_names().get(_letters(key))


def _letters(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name.casefold().replace("&", "and"))
    return "".join(filter(str.isalnum, re.sub(r"^the |\(the\)", "", plain)))


@cache
def _english_names() -> dict[str, str]:
    listed = _listed("alpha_2", "alpha_3", "name", "common_name", "official_name")
    everyday = {name: code for code, names in _EVERYDAY_NAMES.items() for name in names.split("|")}
    return {_letters(name): code for name, code in (listed | everyday).items()}


@cache
def _translated_names() -> dict[str, str]:
    listed = _listed("name", "common_name")
    catalogues = [
        gettext.translation("iso3166-1", pycountry.LOCALES_DIR, [of]) for of in _LANGUAGES
    ]
    return {_letters(to.gettext(name)): code for to in catalogues for name, code in listed.items()}


def _listed(*fields: str) -> dict[str, str]:
    countries = [dict(country) for country in pycountry.countries]
    return {one[field]: one["alpha_2"] for one in countries for field in fields if field in one}
