"""Telling which of a column's labelled codes stand for no answer, by their words or their place."""

import re

from surefit.io.columns import ValueLabels

_PHRASE = (
    r"refus(?:ed|al)|declined|prefer not|(?:do ?not|don.?t) ?know|can.?t choose|unknown|missing"
    r"|skip(?:ped)?|inapplicable|no (?:answer|response|information|opinion)|non.?response|not sure"
    r"|not (?:applicable|in universe|asked|answered|stated|ascertained|reported|known|available)"
    r"|dk|iap|nap|niu|n/?a|keine angabe|weiß nicht|verweigert|ns/nc|no sabe|no contesta"
    r"|ne sait pas|不适用|不知道|不清楚|说不清|不详|未知"
    r"|拒绝回答|拒答|缺失值?|无法(?:回答|判断)|[未无]回答"
)
_NO_ANSWER = re.compile(
    rf"(?:[\W\d_]|\b(?:valid|legitimate|user|system)\b)*+(?:{_PHRASE})"
    rf"(?: (?:to answer|to say|value|data|or .*|{_PHRASE}))?\s*(?:[^\w\s].*)?",
    re.IGNORECASE,
)
_BOUND = re.compile(
    r"\b(?:or|and) (?:more|less|fewer|older|younger|over|under|above|below|higher|lower)\b"
    r"|\d\s*\+|[<>≤≥]|以[上下]",
    re.IGNORECASE,
)
_USUAL_CODE = re.compile(r"[89]|[6-9]{2,}|9+[0-9]")


def by_their_words(labels: ValueLabels) -> list[float]:
    """Find the likes of "Refused". Where two codes make a yes and a no, that is an answer."""
    if set(labels.names) in ({0, 1}, {1, 2}):
        return []
    return [code for code, label in labels.labelled.items() if says_no_answer(label)]


def says_no_answer(label: str) -> bool:
    """Judge one label."""
    return bool(_NO_ANSWER.fullmatch(label))


def by_their_place(labels: ValueLabels) -> list[float]:
    """Find the likes of -8 or 98 that stand apart from the amounts, whatever their labels say."""
    doubtful = [code for code in labels.labelled if not is_bound(labels.labelled[code])]
    usual = {code for code in doubtful if code < 0 or _USUAL_CODE.fullmatch(f"{code:.15g}")}
    others = [float(code) for code in labels.names if code not in usual]
    if not others:
        return []
    low, high = min(others), max(others)
    while low - 1 in usual and not (labels.ambiguity and low >= 0):  # a scale from -2 to 2
        low -= 1
    while high + 1 in usual and not is_bound(labels.labelled.get(high, "")):  # or from 1 to 9
        high += 1
    return [code for code in doubtful if code in usual and not low <= code <= high]


def is_bound(label: str) -> bool:
    """Tell a label such as "89 or older", whose code is the nearest that is known of the amount."""
    return bool(_BOUND.search(label))
