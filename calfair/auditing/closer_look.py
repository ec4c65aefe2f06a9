"""Run the checks that need features: proxies, similar leads, and leads with a swapped group."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from calfair.auditing.columns import ScoreColumn
from calfair.auditing.groupings import Grouping
from calfair.auditing.individual import compare_neighbours
from calfair.auditing.options import Options
from calfair.auditing.proxies import find_proxies
from calfair.errors import ConfigError
from calfair.results.audit import AuditTable, GroupSwap, Individual, Proxies
from calfair.scoring.decide import reaches
from calfair.sources.parsing.files import typed

if TYPE_CHECKING:
    from calfair.auditing.model import AuditedModel

SAMPLE_ROWS = 10_000
MAX_FEATURES = 200


class Sample:
    """A seeded sample of an audit's rows in random order, with features typed."""

    def __init__(
        self, table: pd.DataFrame, view: Grouping, options: Options, model: "AuditedModel | None"
    ) -> None:
        self.rows = np.random.default_rng(0).permutation(len(table))[:SAMPLE_ROWS]
        self.codes, self.names = view.groups.codes[self.rows], view.groups.categories.tolist()
        drawn = table.iloc[self.rows]
        if model and model.saved and not options.compared_features:
            self.features = model.inputs(drawn).drop(columns=options.group, errors="ignore")
        else:
            self.features = _features(drawn, options)
        if not 0 < self.features.shape[1] <= MAX_FEATURES:
            raise ConfigError(
                f"--proxies and --individual take 1 to {MAX_FEATURES} features beside the group, "
                f"outcome and score, and found {self.features.shape[1]}. Name them with --feature."
            )

    def proxies(self) -> Proxies | None:
        return find_proxies(self.features, self.codes, self.names)

    def individual(self, selected: np.ndarray) -> Individual | None:
        drawn = selected[self.rows]
        decided = drawn >= 0
        features, codes = self.features[decided], self.codes[decided]
        return compare_neighbours(features, drawn[decided], codes, self.names)


def swaps(
    table: pd.DataFrame,
    view: Grouping,
    result: AuditTable,
    model: "AuditedModel",
    score: ScoreColumn,
) -> list[GroupSwap]:
    """Score every lead again with the reference's value of the attribute, and nothing else new."""
    names = [group.group for group in result.groups]
    target = result.reference if result.reference in names else names[0]
    column = table[view.name]
    # The commonest cell, as the table spells it: a region is no value that the model knows.
    cell = column[np.asarray(view.groups == target)].mode(dropna=False).iloc[:1]
    swapped = table.assign(**{view.name: cell.repeat(len(table)).set_axis(table.index)})
    again = model.scores(model.options.reader(swapped))
    before, after = score.selected == 1, reaches(again, score.threshold or 0.0)
    changes = {"n": 1, "gained": after & ~before, "lost": before & ~after}
    sums = (
        pd.DataFrame(changes | {"change": again - score.values})
        .groupby(view.groups, observed=True)
        .sum()
    )
    return [
        GroupSwap(
            group=name, as_group=target, n=n, gained=gained, lost=lost, mean_change=change / n
        )
        for name, n, gained, lost, change in sums.loc[names].itertuples()
        if name != target
    ]


def _features(table: pd.DataFrame, options: Options) -> pd.DataFrame:
    wanted = options.compared_features or list(options.encodings)
    named = table[wanted] if wanted else table.drop(columns=options.roles)
    columns = {
        str(name): typed(column, decimal=options.decimal)
        for name, column in named.items()
        if name not in options.group
    }
    return pd.DataFrame({name: own for name, own in columns.items() if wanted or _describes(own)})


def _describes(column: pd.Series) -> bool:
    """Constants, ids, addresses and timestamps say nothing about which leads are alike."""
    distinct = column.nunique(dropna=False)
    if pd.api.types.is_numeric_dtype(column):
        return distinct > 1 and not (distinct == len(column) and (column % 1 == 0).all())
    return 1 < distinct <= max(len(column) / 2, 2)
