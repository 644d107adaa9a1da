"""Write the API reference from the docstrings. The tests check that the page is up to date.

python docs/write_api.py
"""

import inspect
import re
import textwrap
from pathlib import Path

import surefit
from surefit import estimators
from surefit.results.plots import Plots
from surefit.results.result_table import ResultTable
from surefit.results.subgroups import SubgroupTable

PAGE = Path(__file__).parent / "reference" / "api.md"
INTRODUCTION = """# API reference

This page is made from the docstrings, which `help()` also shows. Everything is imported from
`surefit`, except the estimators, which are in `surefit.estimators`. Other modules are internal.
"""
GROUPS = {
    "Functions": "fit fit_by fit_arrays estimate compare table summarize correlations impute pool "
    "kaplan_meier describe scan load",
    "Results": "Fit FitSet Premium KaplanMeier Estimate Imputed Certificate ResultTable "
    "SubgroupTable Plots",
    "Options": "Cluster Sampling Frequency ElasticNet Firth Newton GradientDescent",
    "Families": "Family Gaussian Binomial Poisson NegativeBinomial Tweedie Gamma InverseGaussian "
    "Quasibinomial Quasipoisson Multinomial Ordinal namespace",
    "Estimators": "GLMRegressor GLMClassifier",
    "Errors": "SurefitError FormulaError DataError SeparationError ConvergenceError",
}
OTHERS = {x.__name__: x for x in (ResultTable, SubgroupTable, Plots)} | vars(estimators)
WITH_MEMBERS = {
    "Fit": "fit.",
    "FitSet": "fits.",
    "Premium": "premium.",
    "KaplanMeier": "curves.",
    "Estimate": "estimate.",
    "Imputed": "imputed.",
    "ResultTable": "table.",
    "SubgroupTable": "subgroups.",
    "Plots": "fit.plot.",
    "Family": "family.",
    "GLMRegressor": "regressor.",
    "GLMClassifier": "classifier.",
}
"""The classes whose members are listed, each with what stands before a member's name."""


def call_of(name, function):
    """Return the signature without its types."""
    signature = inspect.signature(function)
    given = (x for x in signature.parameters.values() if x.name != "self")
    bare = inspect.Signature([x.replace(annotation=x.empty) for x in given])
    return textwrap.fill(f"{name}{bare}", 92, subsequent_indent="    ")


def markdown_of(docstring):
    """Turn the sections Args, Returns, Raises and Example into Markdown."""
    summary, *sections = re.split(r"(?m)^(Args|Returns|Raises|Example):\n", docstring)
    blocks = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(body).strip()
        if title == "Example":
            blocks.append(f"```pycon\n{body}\n```")
        elif title == "Returns":
            blocks.append(f"**Returns:** {body}")
        else:
            items = re.sub(r"(?m)^(\S+): ", r"- `\1`: ", body).replace("\n    ", "\n  ")
            blocks.append(items if title == "Args" else f"**Raises:**\n\n{items}")
    return "\n\n".join(blocks)


def entry(heading, name, thing, is_called=True):
    call = [textwrap.indent(call_of(name, thing), "    ")] if is_called else []
    return [f"{heading} {name}", *call, markdown_of(inspect.getdoc(thing))]


def members_of(kind, prefix):
    """Return a list of the attributes, and then an entry for each method that has an example."""
    attributes, methods = [], []
    for name in (name for name in dir(kind) if not name.startswith("_")):
        owner = next(each for each in kind.__mro__ if name in vars(each))
        member = vars(owner)[name]
        if not owner.__module__.startswith("surefit") or name.endswith(
            "_request"
        ):  # scikit-learn's
            continue
        if kind is SubgroupTable and owner is not kind:  # the rest are those of any table
            continue
        if inspect.isfunction(member) and "Example:" in (inspect.getdoc(member) or ""):
            methods += entry("####", prefix + name, member)
        elif hasattr(member, "__get__") and not callable(member) and member.__doc__:
            attributes.append(f"- `{prefix}{name}`: {' '.join(member.__doc__.split())}")
    return ["\n".join(attributes), *methods] if attributes else methods


def page():
    blocks = [INTRODUCTION.strip()]
    contents = (f"[{title}](#{title.lower()})" for title in GROUPS)
    blocks.append(" · ".join(contents))
    for title, names in GROUPS.items():
        blocks.append(f"## {title}")
        for name in names.split():
            thing = getattr(surefit, name) if name in surefit.__all__ else OTHERS[name]
            blocks += entry("###", name, thing, is_called=title not in ("Results", "Errors"))
            if name in WITH_MEMBERS:
                blocks += members_of(thing, WITH_MEMBERS[name])
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
