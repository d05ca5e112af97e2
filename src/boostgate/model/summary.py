"""How a model shows itself in a terminal and in a notebook."""

from __future__ import annotations

import dataclasses
import html
from typing import TYPE_CHECKING, Any

from boostgate.data.messages import listed, shown

if TYPE_CHECKING:
    from boostgate.model.model import Model

_FEATURES_SHOWN = 5


def as_text(model: Model) -> str:
    facts = [f"objective={model.objective.name!r}", f"rounds={model.n_rounds}"]
    facts += [model.core.ensemble.describe(brief=True), f"features={len(model.feature_names)}"]
    if model.classes is not None:
        facts += [f"classes={model.classes if len(model.classes) <= 4 else len(model.classes)}"]
    return f"Model({', '.join(facts)})"


def as_html(model: Model) -> str:
    cell = 'style="text-align:left"'
    rows = [f"<tr><th {cell}>{k}</th><td {cell}>{html.escape(v)}</td></tr>" for k, v in _facts(model).items()]
    return f"<table><caption>boostgate model</caption>{''.join(rows)}</table>"


def _facts(model: Model) -> dict[str, str]:
    n_categorical = (model.core.schema.n_categories >= 0).sum()
    facts = {
        "Objective": model.objective.name,
        "Size": f"{model.n_rounds:,} rounds, {model.core.ensemble.describe(brief=False)}",
        "Features": f"{len(model.feature_names):,}, of which {n_categorical:,} categorical",
    }
    if model.classes is not None:
        facts["Classes"] = listed([shown(label) for label in model.classes], 10)
    importances = model.importances()
    if total := sum(importances.values()):
        leaders = sorted(importances.items(), key=lambda item: -item[1])[:_FEATURES_SHOWN]
        facts["Most important"] = ", ".join(
            f"{name} ({value / total:.0%})" for name, value in leaders if value
        )
    booster: Any = model.booster
    if booster is not None:
        settings = {field.name: getattr(booster, field.name) for field in dataclasses.fields(booster)}
        given = {name: value for name, value in settings.items() if value is not None}
        facts["Settings"] = ", ".join(
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={shown(value)}"
            for name, value in given.items()
        )
    return facts
