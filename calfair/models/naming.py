"""Match a model's own input names to the features of a lead."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from calfair.config.model import Feature
from calfair.dtypes import TEXT
from calfair.errors import ModelError
from calfair.models.layout import Column, Layout
from calfair.models.predictor import Predictor
from calfair.spelling import MISSING, match

_SEPARATORS = "_="
_WHERE = "under `model.features` (in an audit, `--features`)"


def infer_layout(
    predictor: Predictor,
    declared: dict[str, Feature],
    attributes: Collection[str] = (),
    sample: pd.DataFrame | None = None,
) -> Layout:
    """Work out which feature fills each of a model's inputs.

    An input that is not declared is read from the column of its name. `attributes` are known to be
    categories, so their one-hot columns need no declaring; nor do those that a `sample` explains.
    """
    names = predictor.names
    if names is None:
        layout = _by_position(predictor.width, declared)
    else:
        guessed = {n: f for name in attributes for n, f in _guess(name, names, declared).items()}
        if sample is not None:
            guessed = _one_hot_sources(sample, names, guessed | declared) | guessed
            guessed |= _own_numbers(sample, names, guessed | declared)
        layout = _by_name(predictor, names, guessed | declared)
    for at, column in enumerate(layout.columns):
        feature = layout.features[column.feature]
        takes_text = (column.name if names else f"x{at}") in predictor.open
        if takes_text and (feature.encoding != "category" or column.level is not None):
            raise ModelError(
                f"The model takes `{column.feature}` as a category. Declare it as `category`."
            )
        if feature.encoding == "category" and column.level is None and not takes_text:
            listed = _categories(predictor, column, feature, sample)
            features = {column.feature: feature.model_copy(update={"categories": listed})}
            layout = replace(layout, features=layout.features | features)
    return layout


def used_features(predictor: Predictor, declared: dict[str, Feature]) -> dict[str, Feature]:
    """The declared features that fill an input, or all of them if the inputs have no names."""
    if predictor.names is None:
        return declared
    owners = {_owner(name, declared)[0] for name in predictor.names}
    return {name: feature for name, feature in declared.items() if name in owners}


def _categories(
    predictor: Predictor, column: Column, feature: Feature, sample: pd.DataFrame | None
) -> list[str]:
    """The values behind an input's codes: the model's own, the declared ones or the sample's."""
    name, listed = column.feature, feature.categories
    if listed and predictor.could_be(column.name, listed) is False:
        raise ModelError(
            f"The model was not fitted on the `categories` that are listed for `{name}`, or not "
            "in that order. List them as `.cat.categories` gave them in training."
        )
    if not listed and sample is not None and name in sample:
        found = [str(value) for value in sample[name].astype("category").cat.categories]
        found = [value for value in found if value]
        listed = found if predictor.could_be(column.name, found) else []
    if not listed:
        raise ModelError(
            f"The model's file does not say which `{name}` each of its codes stands for. List "
            f"them in the order of training {_WHERE}, as "
            f"`{name}: {{encoding: category, categories: [...]}}`."
        )
    return listed


def _one_hot_sources(
    sample: pd.DataFrame, names: list[str], declared: dict[str, Feature]
) -> dict[str, Feature]:
    """The sample's columns that are behind one-hot inputs which the sample itself lacks."""
    columns = sorted(map(str, sample.columns), key=len, reverse=True)
    present = {*columns, *(column.replace(" ", "_") for column in columns)}
    sources: dict[str, list[str]] = {}
    for name in names:
        if name not in present and _owner(name, declared)[0] not in declared:
            source = next((column for column in columns if _level(name, column)), None)
            if source and source not in (*names, *declared):
                sources.setdefault(source, []).append(_level(name, source) or "")
    # `visits_log` is no category of `visits`, since no lead has the value `log`.
    return {
        source: Feature(encoding="category")
        for source, levels in sources.items()
        if sample[source].astype(TEXT).isin(levels).any()
    }


def _own_numbers(
    sample: pd.DataFrame, names: list[str], declared: dict[str, Feature]
) -> dict[str, Feature]:
    """The inputs that are named like a category's, such as `plan_age`, but are columns themselves.

    A table may also hold the one-hot columns, whose names end in a value of the category.
    """
    found = {}
    for name in set(names).intersection(sample.columns):
        owner, level = _owner(name, declared)
        if level and owner in sample and sample[name].nunique() > 1:
            spellings = [level, level.replace("_", " ")]
            if match(sample[owner], spellings).isna().all():
                found[name] = Feature(encoding="number")
    return found


def _guess(attribute: str, names: list[str], declared: dict[str, Feature]) -> dict[str, Feature]:
    """The attribute, if the model has it one-hot, and any number that only looks like a part of it.

    Beside `country_Serbia`, `country_gdp` is taken for a number. If that is wrong the source lacks
    the column and the run says so, whereas the other mistake would pass unnoticed.
    """
    levels = {name: _level(name, attribute) for name in names if name not in declared}
    lower = {name: level.islower() for name, level in levels.items() if level}
    if attribute in names or attribute in declared or len(lower) < 2:
        return {}
    numbers = [] if all(lower.values()) else [n for n in lower if lower[n] and levels[n] != "nan"]
    return {attribute: Feature(encoding="category")} | dict.fromkeys(
        numbers, Feature(encoding="number")
    )


def _by_position(width: int, declared: dict[str, Feature]) -> Layout:
    layout = Layout.one_hot(declared)
    listed = all(f.categories for f in declared.values() if f.encoding == "category")
    if len(layout.columns) == width and (listed or len(declared) != width):
        used = {column.feature for column in layout.columns}
        return Layout({n: f for n, f in declared.items() if n in used}, layout.columns)
    if len(declared) == width:
        return Layout(declared, [Column(name, name) for name in declared])
    raise ModelError(
        f"The model has {width} inputs with no names, and the declared features make "
        f"{len(layout.columns)}. List them in the order of training {_WHERE}, each category with "
        "its `categories`, or fit the model on a data frame."
    )


def _by_name(predictor: Predictor, names: list[str], declared: dict[str, Feature]) -> Layout:
    features: dict[str, Feature] = {}
    columns = []
    for name in names:
        owner, level = _owner(name, declared)
        if level is None:
            features[owner] = _whole(name, declared.get(owner), predictor)
            columns.append(Column(name, owner))
        else:
            so_far = features.get(owner) or _before_levels(declared[owner])
            features[owner] = so_far.model_copy(update={"categories": [*so_far.categories, level]})
            columns.append(Column(name, owner, len(so_far.categories)))
    if unused := [name for name in declared if name not in features]:
        raise ModelError(
            f"`features` declares {', '.join(unused)}, but the model has no such input. "
            f"Remove it, or give the model's name for it as `input`. Its inputs are: "
            f"{', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"
        )
    return Layout(features, columns)


def _owner(name: str, declared: dict[str, Feature]) -> tuple[str, str | None]:
    """The feature that an input comes from and, if it is one-hot, its category."""
    inputs = {column: feature.input or column for column, feature in declared.items()}
    for column, own in inputs.items():
        if name in (own, own.replace(" ", "_")):
            return column, None
    for column in sorted(inputs, key=lambda column: -len(inputs[column])):
        if declared[column].encoding == "category" and (level := _level(name, inputs[column])):
            return column, MISSING if level == "nan" else level
    return name, None


def _level(name: str, feature: str) -> str | None:
    head, tail = name[: len(feature)], name[len(feature) :]
    is_level = head in (feature, feature.replace(" ", "_")) and tail[1:] and tail[0] in _SEPARATORS
    return tail[1:] if is_level else None


def _before_levels(feature: Feature) -> Feature:
    """A one-hot feature before its columns are added. Zeros mean the baseline, if there is one."""
    if feature.baseline is None:
        return feature.model_copy(update={"categories": []})
    return feature.model_copy(update={"categories": [feature.baseline], "average_unseen": True})


def _whole(name: str, declared: Feature | None, predictor: Predictor) -> Feature:
    """The feature of an input that takes one column as it is."""
    if name not in predictor.categories:
        feature = declared or Feature(encoding="number")
        # The model takes category codes as plain numbers, so none of them means "unseen".
        return feature.model_copy(update={"average_unseen": feature.encoding == "category"})
    feature = declared or Feature(encoding="category")
    if feature.encoding != "category":
        raise ModelError(
            f"The model takes `{name}` as a category, but `features` declares it as "
            f"`{feature.encoding}`. Declare it as `category`, or leave it out."
        )
    return feature.model_copy(
        update={
            "categories": predictor.categories[name] or feature.categories,
            "average_unseen": feature.average_unseen or name in predictor.closed,
        }
    )
