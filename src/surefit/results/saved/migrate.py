"""Bringing the entries of an older file up to the current format."""

from typing import Any, TypeAlias

from surefit.covariances import HC
from surefit.formula.expressions import parse_factor
from surefit.formula.learning import text_role
from surefit.io import Level, Role
from surefit.results.saved.document import VERSION

Entries: TypeAlias = dict[str, Any]


def migrated(entries: Entries) -> Entries:
    """Return the same model in the current version."""
    if entries["version"] not in range(1, VERSION + 1):
        raise ValueError("its version is not one that surefit has written")
    # Versions 3, 4 and 6 to 10 only added entries, whose defaults leave older results alone.
    entries = _from_version_1(entries) if entries["version"] == 1 else entries
    return _from_version_4(entries) if entries["version"] <= 4 else entries


def _from_version_4(old: Entries) -> Entries:
    new = old | {"version": 5, "statistics": _renamed(old["statistics"], "theta_se", "extra_se")}
    if old.get("absorbed"):
        new["absorbed"] = _renamed(old["absorbed"], "clashes", "opposed_rows")
    return new


def _renamed(entries: Entries, old: str, new: str) -> Entries:
    return {new if key == old else key: value for key, value in dict(entries).items()}


def _from_version_1(old: Entries) -> Entries:
    """Version 1 was flat, and wrote the covariance's root and the null vectors out in full."""
    statistics = dict(old["statistics"])
    path = old.get("elastic_net")
    recession = old["runaway"]
    statistics["df_per_row"] = statistics.pop("lines", 1)
    has_errors = path is None and old["certificate"]["converged"]
    levels = {text: each["levels"] for text, each in old["levels"].items()}
    same = "format formula coefficients extras certificate omitted gradient_descent history"
    return {key: old[key] for key in same.split()} | {
        "version": 2,
        "response": {
            "expression": old["response"],
            "columns": _roles(old["response_columns"], {old["response"]: old["classes"] or []}),
            "classes": old["classes"],
            "fractional": old.get("fractional", False),
        },
        "likelihood": {
            "kind": old["family"],
            "link": old["link"],
            "parameters": old.get("parameters", {}),
            "own_family": old["own_family"],
        },
        "design": {key: old[key] for key in ("terms", "offsets", "levels", "transforms")}
        | {"columns": _roles(old["columns"], levels)},
        "weighting": old.get("weighting", {}),
        "penalty": _penalty(old["penalty"], path),
        "path": path,
        "covariance": _covariance(old["errors"], old["df"]) if has_errors else {"kind": "none"},
        "covariance_root": _root(old["covariance_root"], statistics["rank"])
        if has_errors
        else None,
        "aliased": old["aliased"] and _null_space(old["aliased"]),
        "recession_cone": recession and recession | {"free": _null_space(recession["free"])},
        "statistics": statistics,
        "fingerprint": old.get("fingerprint"),
    }


def _roles(columns: Entries, levels: dict[str, list[Level]]) -> Entries:
    """The earliest files called a column plain text even where NA was one of its levels."""
    roles = dict(columns)
    for text, own in levels.items():
        name = parse_factor(text).column
        if name and roles.get(name) == Role.TEXT.value:
            roles[name] = text_role(own).value
    return roles


def _penalty(kind: str | None, path: Entries | None) -> Entries:
    if path is None:
        return {"kind": kind}
    settings = {"kind": kind} | {key: path[key] for key in ("alpha", "l1_ratio", "standardize")}
    if validation := path["validation"]:
        settings |= {"alpha": "cv", "folds": validation["folds"], "rule": validation["rule"]}
    return settings


def _covariance(errors: Entries, df: float) -> Entries:
    if errors["kind"] in HC:
        return {"kind": "sandwich", "variant": errors["kind"], "df": df}
    entries = {"strata": None, "strata_count": None, **errors, "df": df}
    return entries if entries["strata"] is None else entries | {"kind": "survey"}


def _root(rows: list[list[float]], rank: int) -> Entries:
    return {"dense": rows, "dense_columns": rank, "positions": [], "diagonal": [], "mixing": None}


def _null_space(old: Entries) -> Entries:
    return old | {"vectors": [[list(range(len(each))), each] for each in old["vectors"]]}
