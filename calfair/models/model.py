"""A model as a monitor uses it: margins and SHAP values for leads, and a folder to keep it in."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from calfair.config.model import Feature
from calfair.errors import ModelError
from calfair.models import formats
from calfair.models.explaining import explain
from calfair.models.folder import MANIFEST, write_folder
from calfair.models.layout import Layout
from calfair.models.markers import refuse_unclear_markers
from calfair.models.predictor import Predictor
from calfair.spelling import MISSING

FORMAT = 1
_BACKGROUND_LEADS = 1_000
_AVERAGED_CATEGORIES = 20
_CELLS_AT_ONCE = 20_000_000


class Manifest(BaseModel):
    """What a model folder holds beside the library's own file."""

    format: int = 1
    file: str
    features: dict[str, Feature]
    trained_through: datetime | None = None
    cut: float | None = None
    converted: dict[str, str] = {}
    """The digest of a file made from a pickle, and of that pickle: the copy is the same version."""
    background: list[list[float | None]] | None = None
    met: dict[str, list[str]] = {}
    """For a category that takes any text, the values behind the background's codes."""
    markers: list[float] = []
    """The numbers that the model gets as missing values."""
    possible_markers: list[float] = []
    """The numbers that may have stood for missing values in training, which nobody has said."""


@dataclass(frozen=True, eq=False)
class Model:
    predictor: Predictor
    layout: Layout
    content: bytes
    manifest: Manifest
    mismatch: str = field(default="", kw_only=True)
    """Says so if the file was saved by another version of scikit-learn than the one installed."""

    @cached_property
    def version(self) -> str:
        """A hash of all that decides a score: the file, its encodings and its missing markers."""
        own = digest(self.content)
        encodings = {n: f.model_dump(exclude_defaults=True) for n, f in self.features.items()}
        parts = [self.manifest.converted.get(own, own), encodings, *self.manifest.markers]
        return digest(json.dumps(parts).encode())

    @property
    def features(self) -> dict[str, Feature]:
        return self.layout.features

    @property
    def trained_through(self) -> datetime | None:
        return self.manifest.trained_through

    @property
    def cut(self) -> float | None:
        return self.manifest.cut

    @property
    def lacks_background(self) -> bool:
        return self.predictor.needs_background and not self.manifest.background

    @cached_property
    def needs_values(self) -> list[str]:
        """The features in which this model cannot take a blank."""
        probes = np.where(np.eye(len(self.features)), np.nan, self._made_up_lead)
        named = zip(self.features.items(), probes, strict=True)
        return [n for (n, f), row in named if f.encoding != "category" and not self._takes(row)]

    @property
    def _made_up_lead(self) -> np.ndarray:
        """Codes for the first of each category, and 1 for a number, which has a logarithm."""
        return np.array([f.encoding != "category" for f in self.layout.features.values()], float)

    def try_scoring(self) -> None:
        """Score a made-up lead. A model of another library version may load and yet fail here."""
        self._margins(self._made_up_lead[None])

    def margins(self, leads: pd.DataFrame) -> np.ndarray:
        """Log-odds, one for each lead."""
        codes = self.layout.codes(leads)
        refuse_unclear_markers(self.predictor, self.layout, codes, self.manifest.possible_markers)
        margins = self._apply(self._margins, codes, 1, "score")[:, 0]
        if unscored := int(np.isnan(margins).sum()):
            raise ModelError(f"The model gave no probability for {unscored:,} of the leads.")
        return margins

    def contributions(self, leads: pd.DataFrame) -> pd.DataFrame:
        """SHAP values in log-odds, a column for each feature."""
        codes = self.layout.codes(leads)
        saved = self.with_background(leads).manifest.background
        background = codes[:0] if saved is None else np.array(saved, dtype=float)
        values = self._apply(
            lambda rows: explain(self.predictor, self.layout, rows, background),
            codes,
            len(self.features),
            "explain",
        )
        return pd.DataFrame(values, index=leads.index, columns=list(self.features))

    def unseen(self, leads: pd.DataFrame) -> dict[str, int]:
        """For each category that has any, the number of leads with a value new to the model."""
        unknown = pd.DataFrame(np.isnan(self.layout.codes(leads)), leads.index, list(self.features))
        counts = {
            name: int((unknown[name] & leads[name].notna() & (leads[name] != MISSING)).sum())
            for name, feature in self.features.items()
            if feature.encoding == "category"
        }
        return {name: count for name, count in counts.items() if count}

    def with_background(self, leads: pd.DataFrame, *, shuffle: bool = True) -> Self:
        """Fix the typical leads against which a model without trees is explained, if none are.

        Each feature is drawn apart from the others, so that the folder holds no real lead.
        """
        if not self.lacks_background or (leads := leads.dropna(subset=self.needs_values)).empty:
            return self
        codes, rng = self.layout.codes(leads), np.random.default_rng(0)
        drawn = rng.permuted(codes, axis=0) if shuffle else rng.permutation(codes)
        rows, origin = self._stand_ins(drawn[:_BACKGROUND_LEADS])
        one_each = rows[pd.Series(origin).groupby(origin).sample(random_state=rng).index]
        background = np.where(np.isnan(one_each), np.array(None), one_each).tolist()
        met = {name: list(values) for name, values in self.layout.met.items()}
        fixed = self.manifest.model_copy(update={"background": background, "met": met})
        return replace(self, manifest=fixed)

    def files(self) -> dict[str, bytes]:
        """The content of each file of the model's folder."""
        if not self.content:
            raise ModelError("This model was given as an object, and has no file to save.")
        if self.manifest.converted:
            formats.check_reopens(self.content, Path(self.manifest.file).suffix)
        manifest = self.manifest.model_dump_json(indent=1, exclude_defaults=True)
        return {self.manifest.file: self.content, MANIFEST: manifest.encode()}

    def save(self, folder: str | Path) -> None:
        write_folder(Path(folder), self.files())

    def _margins(self, codes: np.ndarray) -> np.ndarray:
        return self.predictor.margins(self.layout.expand(codes))[:, None]

    def _takes(self, codes: np.ndarray) -> bool:
        try:
            self._margins(codes[None])
        except Exception:  # A fault that is not the blank's is reported when leads are scored.
            return False
        return True

    def _apply(
        self, function: Callable[[np.ndarray], np.ndarray], codes: np.ndarray, width: int, verb: str
    ) -> np.ndarray:
        """`width` values for each lead. Equal leads are worked out once."""
        if not len(codes):
            return np.empty((0, width))
        distinct, copy_of = _distinct(codes)
        rows, origin = self._stand_ins(distinct)
        parts = np.array_split(rows, 1 + len(rows) * len(self.layout.columns) // _CELLS_AT_ONCE)
        try:
            values = np.concatenate([function(part) for part in parts])
        except Exception as error:  # A user's model can raise anything.
            reason = formats.explain_error(error, self.mismatch)
            raise ModelError(f"Cannot {verb} leads with the model: {reason}") from error
        if len(rows) > len(distinct):
            values = pd.DataFrame(values).groupby(origin).mean().to_numpy()
        return values[copy_of]

    def _stand_ins(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Repeat each lead that is to be averaged, once for each known category.

        A lead that already has that many copies shares the categories out among them: every
        combination of eight blank cells would be thousands of copies.
        """
        origin = np.arange(len(codes))
        for at, feature in enumerate(self.features.values()):
            unseen = np.isnan(codes[:, at])
            if feature.average_unseen and unseen.any():
                known = min(len(feature.categories), _AVERAGED_CATEGORIES)
                copies = np.where(unseen & (np.bincount(origin)[origin] < known), known, 1)
                codes, origin = codes.repeat(copies, axis=0), origin.repeat(copies)
                nth_copy = np.arange(len(origin)) - origin.searchsorted(origin)
                codes[:, at] = np.where(unseen.repeat(copies), nth_copy % known, codes[:, at])
        return codes, origin


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _distinct(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and each row's position among them. Bytes are compared, so NaN is NaN."""
    kind, content = pa.binary(codes[0].nbytes), pa.py_buffer(np.ascontiguousarray(codes))
    records = pa.Array.from_buffers(kind, len(codes), [None, content])
    copy_of = records.dictionary_encode().indices.to_numpy()
    some_copy = np.empty(copy_of.max() + 1, np.intp)
    some_copy[copy_of] = np.arange(len(codes))
    return codes[some_copy], copy_of
