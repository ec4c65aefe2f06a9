"""Compare the rows of an export with the stored ones: new, corrected or unchanged."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from calfair import schema
from calfair.monitor.ingest import corrections
from calfair.monitor.ingest.corrections import differs
from calfair.schema import OUTCOME
from calfair.store.rows import RowLog, keys_of
from calfair.store.versions import Versions

DIGESTS = ["digest", "feature_digest"]
IGNORED = {"score": "score", "model": "model version", "feature_digest": "features"}
"""The columns whose later differences are only counted, and what reports call them."""


class Compared(NamedTuple):
    rows: pd.DataFrame
    """With `known` (the id is stored) and `news`; corrected rows are as they will be stored."""
    corrections: pd.DataFrame
    """For each row that corrects a stored one: the kinds, and the stored `time` and `group`."""
    ignored: pd.DataFrame
    """For each row that differs in an `IGNORED` column: its `key`, and which."""


def identify(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    """Add the hashes that tell rows apart: `key`, `facts` (less the outcome) and `digest`.

    Features are left out, since a CRM's counters keep moving after a lead was scored.
    """
    facts = [
        name for name in rows if name not in ("id", "line", *OUTCOME) and name not in schema.FEATURE
    ]
    rows = rows.assign(key=keys_of(rows["id"]))
    rows["facts"] = hash_rows(rows[["key", *sorted(facts)]])
    return rows.assign(digest=hash_rows(rows[["facts", *OUTCOME]]), source=source)


def hash_rows(rows: pd.DataFrame) -> np.ndarray:
    if rows.columns.empty:
        return np.zeros(len(rows), np.int64)
    return pd.util.hash_pandas_object(rows, index=False).to_numpy().view(np.int64)


def with_feature_digest(rows: pd.DataFrame) -> pd.DataFrame:
    """Add a hash of the features' values, above which is one of their names. A float holds it."""
    names = sorted(schema.FEATURE.columns(rows))
    if not names:
        return rows
    of_names = crc32("\n".join(names).encode()) % 2**20
    return rows.assign(feature_digest=of_names * 2.0**32 + hash_rows(rows[names]) % 2**32)


def frozen_differences(claims: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """A column for each `IGNORED` one that both have, true where they differ."""
    shared = [name for name in IGNORED if name in claims and name in earlier]
    found = pd.DataFrame({name: differs(claims, earlier, [name]) for name in shared}, claims.index)
    if "feature_digest" in shared:
        # A new model may read other features, whose values say nothing of the old ones.
        names = [rows["feature_digest"] // 2**32 for rows in (claims, earlier)]
        found["feature_digest"] &= names[0] == names[1]
    return found


def count_ignored(found: list[pd.DataFrame]) -> Counter[str]:
    """How many leads differ in each way, however many copies of them were read."""
    found = [each.set_index("key") for each in found if len(each)]
    leads = pd.concat(found).eq(True).groupby("key").any() if found else pd.DataFrame()
    return +Counter({IGNORED[name]: int(leads[name].sum()) for name in leads})


def compare(
    rows: pd.DataFrame,
    stored_versions: Versions,
    *,
    old_files: list[str],
    settled_through: datetime,
    claims_outcomes: bool,
) -> Compared:
    """Leave out the rows that are unchanged in their own file but were corrected by another.

    Only a row whose digest has changed is compared cell by cell. `old_files` were read before.
    """
    rows, log = with_feature_digest(rows), stored_versions.log
    versions = stored_versions.of(rows["key"].to_numpy())
    if versions.empty:
        return Compared(rows.assign(known=False, news=True), pd.DataFrame(), pd.DataFrame())
    last, known, same = _last_versions(rows, versions)
    rows = rows.assign(known=known, news=~same)
    if len(sources := rows["source"].unique()) == 1:
        in_own_file = versions["source"] == sources[0]
        if not in_own_file.all():
            rows = rows[same | ~_last_versions(rows, versions[in_own_file])[2]]

    claims = rows[rows["known"] & rows["news"]]
    correctable = [*schema.CORRECTABLE.columns(claims), *schema.SEGMENT.columns(claims)]
    stored = _stored(log, claims, [*correctable, *IGNORED, "source"])
    stored = stored.assign(**{name: None for name in correctable if name not in stored})
    # An old file that is saved again need not know of the outcomes that a newer one brought.
    behind = claims["source"].isin(old_files) & (claims["source"] != stored["source"])
    silent = (behind & claims["outcome"].isna()) | (not claims_outcomes)
    claims = claims.assign(**{name: claims[name].mask(silent, stored[name]) for name in OUTCOME})
    rescored = frozen_differences(claims, stored)
    merged = corrections.reconcile(claims, stored, rescored.any(axis=1).to_numpy())
    changed = differs(merged, stored, correctable)
    kinds = corrections.corrections(merged[changed], stored[changed], settled_through)

    unchanged = rows.filter(["feature_digest"])[~rows["news"]]
    ignored = pd.concat([rescored, frozen_differences(unchanged, last.loc[unchanged.index])])
    ignored = ignored[ignored.any(axis=1)].join(rows["key"])
    merged = merged.assign(news=changed)
    updates = _as_first_seen(log, merged[changed])
    rows = pd.concat([rows.drop(claims.index), merged[~changed], updates]).sort_index()
    was = stored.filter(["time", "group"]).join(claims.filter(["id", "source", "line"]))
    return Compared(rows, kinds[kinds.any(axis=1)].join(was), ignored)


def _last_versions(
    rows: pd.DataFrame, versions: pd.DataFrame
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Each row's last version, whether it has one, and whether that has the row's digest."""
    last = versions.drop_duplicates("key", keep="last").reset_index(drop=True)
    position = pd.Index(last["key"]).get_indexer(rows["key"])
    known = position >= 0
    same = known & (np.append(last["digest"].to_numpy(), 0)[position] == rows["digest"].to_numpy())
    return last.filter(["feature_digest"]).reindex(position).set_axis(rows.index), known, same


def _stored(log: RowLog, claims: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The stored copy of each claim, under the claim's index."""
    if claims.empty:
        return claims.filter(columns).assign(time=claims.get("time", claims["outcome_time"]))
    found = log.find(claims["key"].to_numpy(), [*columns, "time"])
    return found.set_index("key").loc[claims["key"]].set_axis(claims.index)


def _as_first_seen(log: RowLog, updates: pd.DataFrame) -> pd.DataFrame:
    """So that validation sees the score and features that will be kept."""
    frozen = schema.SCORING.columns(updates)
    return updates.assign(**_stored(log, updates, frozen).filter(frozen)) if frozen else updates
