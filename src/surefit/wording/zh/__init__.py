"""Chinese, in the terms of its clinical and economics journals.

A phrase keeps the braces of its English key. They may be numbered, to change their order.
"""

from surefit.wording.zh import (
    analyses,
    cautions,
    economics,
    plots,
    prediction,
    pricing,
    report,
    summary,
    survival,
    tables,
)

TOPICS = (
    tables,
    analyses,
    cautions,
    summary,
    plots,
    report,
    economics,
    survival,
    prediction,
    pricing,
)
CHINESE = {english: text for topic in TOPICS for english, text in topic.PHRASES.items()}
