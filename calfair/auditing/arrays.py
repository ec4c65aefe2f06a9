"""Let an audit take a column's values, such as an array of scores, in place of its name."""

from typing import Any

import numpy as np
import pandas as pd

from calfair.errors import ConfigError


def with_arrays(table: pd.DataFrame, roles: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table with each array as a new column, and the roles with that column's name."""
    added: dict[str, np.ndarray] = {}

    def named(role: str, given: Any) -> Any:
        if not holds_values(given):
            return given
        if isinstance(given, list | tuple):
            if not all(map(np.isscalar, given)):
                return [named(role, each) for each in given]
            if len(given) != len(table) and all(each in table for each in given):
                return given  # Names after all, of which one repeats.
        name = str(getattr(given, "name", None) or role)
        while name in table or name in added:
            name += " (given)"
        added[name] = _values(given, table, role)
        return name

    roles = {role: named(role, given) for role, given in roles.items()}
    return table.assign(**added), roles


def holds_values(given: Any) -> bool:
    """False for nothing, a column's name, and a list of names."""
    if isinstance(given, str) or not hasattr(given, "__len__"):
        return False
    is_list = isinstance(given, list | tuple | np.ndarray | pd.Index)
    # Names do not repeat, while the groups of a table do.
    return not (is_list and all(isinstance(n, str) for n in given) and len({*given}) == len(given))


def _values(given: Any, table: pd.DataFrame, role: str) -> np.ndarray:
    if isinstance(given, pd.Series) and not given.index.equals(table.index):
        if given.index.is_unique and table.index.isin(given.index).all():
            given = given.reindex(table.index)
        else:
            raise ConfigError(
                f"The index of `{role}` is not the table's. Pass `.to_numpy()` to go by position."
            )
    values = np.asarray(given)
    if role == "score" and values.shape == (len(table), 2):
        return values[:, 1]  # As predict_proba gives them.
    if values.shape != (len(table),):
        raise ConfigError(f"`{role}` has shape {values.shape}, for {len(table):,} rows.")
    return values
