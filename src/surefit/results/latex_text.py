"""Users' text in LaTeX. Symbols become commands that pdfLaTeX knows without any package."""

import re
import unicodedata

from surefit.results.text import printable


def _table(pairs: str, form: str) -> dict[str, str]:
    """Read words that are each a character followed by its name, and put the names in `form`."""
    return {word[0]: form.replace("NAME", word[1:]) for word in pairs.split()}


_GREEK = """
    αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa
    λlambda μmu µmu νnu ξxi πpi ρrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega
    ΓGamma ΔDelta ∆Delta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega
"""
_MATHEMATICS = """
    ≥geq ≧geq ⩾geq ≤leq ≦leq ⩽leq ≠neq ≈approx ≃simeq ≅cong ≡equiv ∼sim ≪ll ≫gg ∝propto
    ×times ÷div ±pm ∓mp ⋅cdot ∙cdot ∗ast ∘circ √surd ∞infty ∂partial ∇nabla ∑sum ∏prod ∫int
    ∈in ∉notin ⊂subset ⊃supset ⊆subseteq ⊇supseteq ∩cap ∪cup ∅emptyset ∧wedge ∨vee ∀forall ∃exists
    ⊥perp ∣mid ∥parallel →rightarrow ←leftarrow ↔leftrightarrow ↑uparrow ↓downarrow ↗nearrow
    ↘searrow ⇒Rightarrow ⇐Leftarrow ⇔Leftrightarrow ℓell ●bullet ○circ △triangle ★star ✓surd ✔surd
    ✗times ✕times ✘times ⋯cdots
"""
_ONLY_IN_T1 = """
    «guillemotleft »guillemotright ‹guilsinglleft ›guilsinglright „quotedblbase ‚quotesinglbase
    ðdh ÐDH đdj ĐDJ þth ÞTH ŋng ŊNG
"""
_COMMANDS = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[]*"},
    **_table("\\backslash ~asciitilde ^asciicircum <less >greater |bar", r"\textNAME{}"),
    **_table(_GREEK + _MATHEMATICS, r"$\NAME$"),
    **_table("ΑA ΒB ΕE ΖZ ΗH ΙI ΚK ΜM ΝN ΟO οo ΡP ΤT ΧX ⁄/ ∕/ ∶: ʼ' ʻ` ‐- ‑-", "NAME"),
    **_table("−- ′' ″''", "$NAME$"),
    **_table(_ONLY_IN_T1, r"\UseTextSymbol{T1}{\NAME}"),
    **_table("ąa ĄA ęe ĘE įi ĮI ųu ŲU", r"\UseTextAccent{T1}{\k}{NAME}"),
    **{char: char for char in "\xa0…™№ªº´¨¯¸"},  # these are better than their plain forms
}
_GREEK_WORD = re.compile("([\u0386-\u03ce]{3,})")
_EAST_ASIAN = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")


def latex_text(text: str) -> str:
    r"""Escape a text. Words in other alphabets stay as they are, for XeLaTeX.

    Example:
        >>> print(latex_text("≥ 5% of m²"))
        $\geq$ 5\% of m$^2$
    """
    text = unicodedata.normalize("NFC", printable(text))
    keeps_wide = bool(_EAST_ASIAN.search(text))
    return "".join(
        part if k % 2 else "".join(_written(char, keeps_wide) for char in part)
        for k, part in enumerate(_GREEK_WORD.split(text))
    )


def _written(char: str, keeps_wide: bool) -> str:
    """Write a variant such as ₂, Ⅳ, ℃ or a full-width bracket by its plain form."""
    if char in _COMMANDS:
        return _COMMANDS[char]
    kind, *codes = unicodedata.decomposition(char).split() or [""]
    if not kind.startswith("<") or (kind == "<wide>" and keeps_wide):
        return char
    plain = "".join(_written(chr(int(code, 16)), keeps_wide) for code in codes)
    if kind == "<fraction>":
        above, _, below = plain.partition("/")
        return rf"$\frac{{{above}}}{{{below}}}$"
    if kind in ("<super>", "<sub>"):
        mark, command = ("^", "textsuperscript") if kind == "<super>" else ("_", "textsubscript")
        return f"${mark}{plain}$" if plain.isdigit() else rf"\{command}{{{plain}}}"
    return f"({plain})" if kind == "<circle>" else plain
