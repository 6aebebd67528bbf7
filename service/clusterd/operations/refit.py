"""A refit's options: what the request leaves out is the previous model's, and the reply says what differs."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from clusterd.insight.lineage import OptionChange
from clusterd.schemas.options import FitOptions
from clusterd.schemas.replies import ModelDocument
from clusterd.schemas.validation import validated
from clusterd.tables.names import find_column
from clusterd.tables.rows import name_key

# These say where one request's rows were and where it ran, not how to cluster them.
NOT_INHERITED = {"dataset_id", "engine", "previous_model"}
# They decide which of the others apply.
FIRST = ("algorithm", "metric")
AS_LONG_AS_THE_ROWS = ("weights", "truth")


def _settings_of(previous: ModelDocument) -> dict[str, Any]:
    """The model's options, without those that it left to its rows: the new rows settle them again."""
    options = {name: value for name, value in previous["options"].items() if name in FitOptions.model_fields}
    # A model that does not say what it was given shows only whether it chose k.
    given = previous.get("options_given", set(options) - ({"k"} if "k_selection" in previous else set()))
    left_open = {name for name in options if FitOptions.model_fields[name].default in (None, "auto")} - set(given)
    settings = {name: value for name, value in options.items() if name not in left_open | NOT_INHERITED}
    # The same columns are compressed, so that the models compare. A model from before `skew` compressed none.
    settings |= {"skew_columns": options.get("skew_columns")} if "skew" in options else {"skew": "none"}
    if isinstance(weights := settings.get("feature_weights"), list):
        settings["feature_weights"] = dict(zip(previous["features"], weights, strict=False))
    return {name: settings[name] for name in FIRST if name in settings} | settings | {"name": previous["name"]}


def _within(settings: dict[str, Any], columns: Sequence[str], features: Sequence[str] | None) -> dict[str, Any]:
    """Without what is said of columns that are gone. Features and weights must be there, and so are kept."""
    present, usable = set(map(name_key, columns)), set(map(name_key, features or columns))
    named = usable if features else set()
    kept: dict[str, Any] = settings | {
        "exclude": [name for name in settings.get("exclude", []) if name_key(name) in present - named],
        "log_columns": [name for name in settings.get("log_columns", []) if name_key(name) in usable],
        "feature_weights": {
            name: weight for name, weight in settings.get("feature_weights", {}).items() if name_key(name) in usable
        },
    }
    if skewed := kept.get("skew_columns"):
        kept["skew_columns"] = [name for name in skewed if name_key(name) in usable]
    for option in ("id_column", "truth_column"):
        if name_key(kept.get(option) or "") not in present - named:
            kept.pop(option, None)
    return kept


def _require_columns(inherited: dict[str, Any], columns: Sequence[str]) -> None:
    for option in ("features", "weight_column"):
        names = inherited.get(option) or []
        for name in [names] if isinstance(names, str) else names:
            find_column(name, columns, f"previous_model's {option}, which this request may replace,")


def inherit_options(request: FitOptions, previous: ModelDocument, columns: Sequence[str]) -> FitOptions:
    """Returns the request with each of the model's options that it does not give, or rule out by those it gives."""
    given = {name: getattr(request, name) for name in request.model_fields_set}
    per_row = {name: given[name] for name in AS_LONG_AS_THE_ROWS if given.get(name)}
    options: dict[str, Any] = given | {name: [] for name in per_row}  # since they are checked many times over
    settings = _within(_settings_of(previous), columns, request.features)
    if not set(map(name_key, request.features or ())) <= set(map(name_key, previous["features"])):
        settings.pop("skew_columns", None)  # the model never judged the new ones
    if "algorithm" not in options:
        options = {"algorithm": previous["algorithm"], "metric": settings.get("metric", "euclidean")} | options
    if options.get("k") == "auto" and isinstance(settings.get("init"), list):
        del settings["init"]
    validated(FitOptions, options)

    for name, value in settings.items():
        if name in options or value == FitOptions.model_fields[name].default:
            continue
        try:
            FitOptions.model_validate(options | {name: value})
        except ValidationError:
            continue
        options[name] = value
    _require_columns({name: value for name, value in options.items() if name not in given}, columns)
    return validated(FitOptions, options | per_row)


def option_changes(previous: ModelDocument, refit: ModelDocument) -> dict[str, OptionChange]:
    """Returns the options that differ, as resolved. `features` are those that were used, named or not."""

    def resolved(model: ModelDocument) -> dict[str, Any]:
        # A model does not list the options that came after it, and was fitted as these values would have it.
        defaults: dict[str, Any] = {"exclude": [], "skew": "none"} | ({"k_min": 2} if "k" in model["options"] else {})
        return (
            defaults
            | model["options"]
            | {
                "features": model["features"],
                "weights": "weights" in model.get("options_given", ()),
            }
        )

    before, after = resolved(previous), resolved(refit)
    return {
        name: OptionChange({"from": before.get(name), "to": after.get(name)})
        for name in before | after
        if name not in NOT_INHERITED and before.get(name) != after.get(name)
    }
