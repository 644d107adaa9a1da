"""A fit as plain values, for JSON."""

import math
from dataclasses import asdict
from typing import Any

from surefit.analysis.anova import tests_table
from surefit.analysis.evaluation import fitted_groups
from surefit.model.fitted import Fitted
from surefit.model.model import Model
from surefit.results.cautions import caution_texts
from surefit.results.components import correlations, smooth_table, standard_deviations
from surefit.results.event_study import event_frame
from surefit.results.findings import importance_frame
from surefit.results.frames import path_frames
from surefit.results.instruments import tests_frame
from surefit.wording import worded


def strict(value: Any) -> Any:
    """Replace the numbers that JSON lacks by None, at any depth."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def record(fitted: Fitted) -> dict[str, Any]:
    """Return what `--json` prints."""
    model, spec = fitted.model, fitted.model.spec
    names = spec.names
    columns = {"coef": model.coef, "se": model.se, "p_values": fitted.p_values}
    infinite = zip(names, model.coef.tolist(), strict=True)
    path = None
    if fitted.shrinkage:
        path = path_frames(fitted)[0].reset_index().to_dict("records")
    absorbed = None
    if model.absorbed:
        absorbed = {"levels": fitted.absorbed_levels, **asdict(model.absorbed.summary)}
    values = {
        "formula": spec.formula,
        "where": spec.extras.where,
        "panel": spec.extras.panel and asdict(spec.extras.panel),
        "family": spec.likelihood.family.name,
        "link": spec.likelihood.link.name,
        "penalty": fitted.penalty.name,
        "path": path,
        "weights": None if spec.extras.weights is None else spec.weighting.kind,
        "errors": model.covariance.record(),
        "classes": spec.classes,
        **{key: dict(zip(names, x.tolist(), strict=True)) for key, x in columns.items()},
        **fitted.scalars(),
        "absorbed": absorbed,
        **_instruments(fitted),
        **_event_study(fitted),
        **_components(model),
        **_pooling(fitted),
        "fitted_groups": fitted_groups(model),
        "cautions": _cautions(fitted),
        "aliased": model.duplicates(),
        "infinite": {name: f"{x:+}" for name, x in infinite if math.isinf(x)},
        "omitted": asdict(fitted.omitted),
        "gradient_descent": fitted.run and asdict(fitted.run),
        "certificate": asdict(fitted.certificate),
    }
    return dict(strict(values))


def _cautions(fitted: Fitted) -> list[str]:
    with worded("en"):
        return list(caution_texts(fitted))


def _instruments(fitted: Fitted) -> dict[str, Any]:
    if not fitted.instruments:
        return {}
    with worded("en"):
        return {
            "instrument_tests": tests_frame(fitted).to_dict("index"),
            "weak_instruments": bool(fitted.instruments.weak),
            "anderson_rubin": fitted.instruments.anderson_rubin,
        }


def _event_study(fitted: Fitted) -> dict[str, Any]:
    if not fitted.event:
        return {}
    by_time, pooled = (event_frame(fitted, each, 0.95, False) for each in (False, True))
    with worded("en"):
        trend = tests_table([fitted.event.trend_before], [""])
    return {
        "event_study": {
            "by_time": by_time.reset_index().to_dict("records"),
            "pooled": pooled.to_dict("records")[0],
            "trend_before": trend.to_dict("records")[0],
        }
    }


def _pooling(fitted: Fitted) -> dict[str, Any]:
    if (shares := fitted.missing_information) is None:
        return {}
    return {
        "imputations": len(fitted.copies),
        "imputed": fitted.imputation and fitted.imputation.filled_for(fitted.model.spec),
        "fmi": dict(zip(fitted.model.spec.names, shares.tolist(), strict=True)),
    }


def _components(model: Model) -> dict[str, Any]:
    if (found := model.findings) and (auto := model.spec.design.auto):
        terms = importance_frame(model, found.spreads).to_dict("index")
        return {"importance": terms, "left_out": auto.left_out, "give_aways": found.give_aways}
    if not (components := model.components):
        return {}
    return {
        "method": components.method,
        "criterion": components.criterion,
        "smooths": smooth_table(model).to_dict("index"),
        "random_sd": standard_deviations(model),
        "random_correlations": correlations(model),
    }
