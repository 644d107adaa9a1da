"""What people write who come from Stata, R or a Chinese keyboard, and what to write here."""

import re
from collections.abc import Callable, Container, Sequence

from surefit.errors import in_formula, option, spell
from surefit.formula.tokens import NAME_CHARACTER, Token

FOR_INSTRUMENTS = "To instrument d by z, write y ~ x | d ~ z, or y ~ x | unit + year | d ~ z."
_SHIFTS = {"l": "lag", "f": "lead", "d": "diff", "s": "diff"}
SEVERAL_VARIABLES = "For a surface, write s(x, z). Smooths of more variables are not offered."
BY_PERIOD = (
    "For an effect that changes with time, give each subject a row for each period, and write "
    "Surv(start, stop, event) ~ x:C(period)."
)
NO_FRAILTY = (
    "Frailty is not offered. For a baseline hazard in each group, write + strata(group), and for "
    "errors that allow for the groups, cluster by them."
)
_FUNCTIONS = {
    "Surv": "Surv() stands alone on the left of ~.",
    "strata": "strata() is a term of its own, or part of an interaction.",
    "cluster": "Leave it out of the formula, and use {cluster}.",
    **dict.fromkeys(("frailty", "frailty.gamma", "frailty.gaussian"), NO_FRAILTY),
    **dict.fromkeys(("tt", "tvc"), BY_PERIOD),
    "pspline": "Write s({x}).",
    **dict.fromkeys(
        ("Hist", "Event", "Crisk"),
        "Competing risks are not offered. For the hazard of one cause, with the others as "
        "censored, write Surv({x}, cause == code).",
    ),
    "cbind": "Put the successes on the left of ~, and give {trials} a column that holds the "
    "successes plus the failures.",
    "relevel": 'To choose the reference level, write C({x}, reference="level").',
    "i": 'For levels, write C({x}, reference="level"). To cross them with z, add :z.',
    "ordered": 'To order the levels, write C({x}, levels=["lowest", ..., "highest"]).',
    "inlist": "Write I({x} in [1, 2]).",
    "inrange": "Write I(1 <= {x} <= 5).",
    "as.numeric": "To take a column as amounts, write I(+{x}).",
    "rcs": "For a restricted cubic spline with 5 knots, write ns({x}, df=4), with df one "
    "less than the knots. Those are at evenly spaced quantiles, unless you give them.",
    **dict.fromkeys(("te", "ti", "t2"), SEVERAL_VARIABLES),
    **{x: f"Write {_SHIFTS[x.lower()]}({{x}}), and give {{panel}}." for x in "lfdLFD"},
    "shift": "Write lag({x}), and give {panel}.",
    "sunab": "Write event({x}, time).",
}
_STATA_PREFIX = re.compile(
    r"(?:(?P<kind>[ic])|i?b(?P<base>\d+)|(?P<shift>(?:[LFDSlfds]\d{0,3}){1,4}))\.(?P<name>.+)"
)
_PAIRS = {"&&": "&", "||": "|", "~=": "!="}
_WIDE = "（）［］【】｛｝，：＊／｜－＝＜＞“”‘’、≥≤≠"
_NARROW = str.maketrans(
    dict(zip(_WIDE, [*"()[][]{},:*/|-=<>\"\"'',", ">=", "<=", "!="], strict=True))
)


def instead_of_function(name: str, first_argument: str) -> str | None:
    """Say what to write for another tool's function."""
    if name not in _FUNCTIONS:
        return None
    cluster = spell(f"cov=surefit.Cluster({first_argument!r})", f"--cluster {first_argument}")
    options = {"trials": option("trials"), "panel": option("panel"), "cluster": cluster}
    return _FUNCTIONS[name].format(x=first_argument, **options)


def instead_of_prefix(word: str, is_column: Callable[[str], bool]) -> str | None:
    """Say what to write for a column with a prefix of Stata's, such as `i.year`, or for a gap."""
    if word in ("NA", "."):
        return (
            f"A formula has no {word}. Test for a gap with missing(x), or mark a code as missing."
        )
    if not (match := _STATA_PREFIX.fullmatch(word)) or not is_column(match["name"]):
        return None
    name = in_formula(match["name"])
    if match["base"]:
        return f"For Stata's {word}, write C({name}, reference={match['base']})."
    if match["kind"]:
        ours = f"C({name})" if match["kind"] == "i" else f"I(+{name})"
        return f"For Stata's {word}, write {ours}."
    for letter, number in re.findall(r"(\D)(\d*)", match["shift"].lower())[::-1]:
        times = min(int(number or 1), 9) if letter == "d" else 1  # D2 is a second difference
        periods = f", {number}" if number and letter != "d" else ""
        name = f"{_SHIFTS[letter]}(" * times + name + f"{periods})" * times
    return f"For Stata's {word}, write {name}, and give {option('panel')}."


def instead_of_operator(rest: str) -> str | None:
    """Say what to write where the `rest` of a formula cannot be parsed."""
    if rest.startswith("#"):
        return "For Stata's a#b, write a:b, and for a##b, write a*b. Write C(a) for levels."
    if rest.startswith("%in%"):
        return "For R's x %in% c(1, 2), write I(x in [1, 2])."
    if re.match(r"if\b", rest):
        return f"To fit only some rows, use {option('where', 'south == 1')}."
    if rest.startswith("="):
        return f"{FOR_INSTRUMENTS} To test for equality, write I(a == b)."
    if re.match(r"(?i),\s*(?:r|robust|vce|cl|cluster)\b", rest):
        return robust_errors()
    if re.match(r"\[\s*[pfa]?w(?:eights?)?\s*=", rest):
        sampling = spell("weights=surefit.Sampling(column)", "--sampling")
        frequency = spell("weights=surefit.Frequency(column)", "--frequency")
        return (
            f"Stata's pweight is {sampling}, fweight is {frequency}, and a linear model's aweight "
            f"is {option('weights')}."
        )
    return None


def with_our_operators(tokens: Sequence[Token]) -> list[Token]:
    """Take R's && and || for & and |, and Stata's ~= for !=."""
    joined: list[Token] = []
    for token in tokens:
        pair = joined[-1].text + token.text if joined and token.kind == "operator" else ""
        if pair in _PAIRS and joined[-1].kind == "operator":
            joined[-1] = joined[-1]._replace(text=_PAIRS[pair])
        else:
            joined.append(token)
    return joined


def robust_errors() -> str:
    """Say how to ask for what Stata calls `robust` and `cluster`."""
    clustered = spell("cov=surefit.Cluster(column)", "--cluster COLUMN")
    return (
        f"For Stata's robust errors, use {option('cov', 'HC1')}, and for clustered ones, "
        f"{clustered}."
    )


def with_narrow_punctuation(formula: str, functions: Container[str]) -> str:
    """Take a Chinese keyboard's brackets, commas and quotes for the narrow ones.

    What is quoted stays as it is, and so do the brackets of a name, which often hold a unit.
    """

    def narrowed(match: re.Match[str]) -> str:
        if match["text"] is not None:
            return '"' + match["text"] + '"'
        is_punctuation = match[0] in _WIDE or match["before"] in functions
        return match[0].translate(_NARROW) if is_punctuation else match[0]

    name = f"(?:(?![{_WIDE}]){NAME_CHARACTER})+"
    kept = r"""`[^`]*`|"[^"]*"|'[^']*'"""
    bracketed = f"(?P<before>{name})（{name}）"
    return re.sub(
        f'{kept}|[“‘](?P<text>[^”’"]*)[”’]|{bracketed}|{name}|[{_WIDE}]', narrowed, formula
    )
