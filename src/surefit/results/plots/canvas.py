"""Colours, axes and lettering that every picture shares."""

import functools
import io
import os
import textwrap
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from rich.cells import cell_len

from surefit.arrays import Floats, Integers, spread
from surefit.errors import FormulaError
from surefit.outputs import check_output, writing
from surefit.results import office
from surefit.results.text import printable
from surefit.wording import say

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE = "#0072B2", "#D55E00"
COLOURS = [BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = ["-", "--", "-.", ":"]
MARKERS = "o^sDvP*"
GREY = "#666666"

MOST_POINTS = 4000
SIZE = (6.4, 4.4)
PRINT_DPI = 300
OURS = "surefit"

CJK_FONTS = [
    "Noto Sans CJK SC",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Heiti SC",
    "SimHei",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Noto Sans CJK JP",
    "Arial Unicode MS",
    "Droid Sans Fallback",
    "SimSun",
]


def axes(ax: Axes | None, height: float = SIZE[1]) -> Axes:
    """Return the user's axes, or new ones."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(SIZE[0], height), layout="constrained")[1]
        ax.figure.set_gid(OURS)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def blank(height: float = SIZE[1], width: float = SIZE[0]) -> Axes:
    """Return axes that belong to no window, for a picture that goes to a file."""
    return Figure((width, height), layout="constrained", gid=OURS).subplots()


def make_room(ax: Axes, width: float, height: float) -> None:
    """Let a figure grow to some inches, unless it is the user's."""
    if isinstance(figure := ax.figure, Figure) and figure.get_gid() == OURS:
        figure.set_size_inches(np.maximum(figure.get_size_inches(), (width, height)))


def as_png(ax: Axes, dpi: float) -> bytes:
    stream = io.BytesIO()
    ax.figure.savefig(stream, format="png", dpi=dpi)  # type: ignore[union-attr]
    return stream.getvalue()


def write(
    path: str | os.PathLike[str], inputs: Sequence[str], draw: Callable[..., Any], height: float = 0
) -> None:
    """Draw on new axes, and write the picture to a file of the kind that its ending names."""
    ending = check_output(path, inputs).suffix[1:].lower()
    if ending not in ("", "docx", *FigureCanvasBase.get_supported_filetypes()):
        raise FormulaError("A picture's file must end in .png, .svg, .pdf, .jpg or .docx.")
    ax = draw(ax=blank(max(SIZE[1], height)))
    with writing(path, inputs) as draft:
        if ending == "docx":
            office.write_word(None, draft, as_png(ax, PRINT_DPI))
        else:
            ax.figure.savefig(draft, dpi=PRINT_DPI, format=ending or "png")


def shown(height: int) -> Integers:
    """Choose the rows to draw, so that a million stay quick and legible."""
    return spread(height, MOST_POINTS)


def dots(number: int, colour: str = GREY, marker: str = "o") -> dict[str, Any]:
    """Return the size and opacity that suit this many points."""
    crowd = np.log10(max(number, 100) / 100)
    size, alpha = 32 / (1 + 2 * crowd), 0.85 / (1 + crowd)
    return {"s": size, "alpha": alpha, "linewidths": 0, "color": colour, "marker": marker}


def sized(style: dict[str, Any], weights: Floats, typical: float) -> dict[str, Any]:
    """Give each dot an area that goes with its weight, within limits."""
    return style | {"s": style["s"] * np.clip(weights / typical, 0.2, 10)}


@functools.cache
def cjk_font() -> str | None:
    """Find an installed font with Chinese characters, even one newer than matplotlib's cache."""
    manager = font_manager.fontManager
    for _ in range(2):
        installed = {font.name for font in manager.ttflist if Path(font.fname).exists()}
        if found := next((name for name in CJK_FONTS if name in installed), None):
            return found
        for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
            if any(word in path.lower() for word in ("cjk", "sanssc", "wqy", "han", "hei", "msyh")):
                manager.addfont(path)
    return None


@functools.cache
def _ask_for_a_font() -> None:
    warnings.warn(
        "No Chinese font is installed, so those characters are drawn as boxes. Install Noto Sans "
        "CJK (on Debian or Ubuntu: apt install fonts-noto-cjk).",
        stacklevel=2,
    )


def _is_cjk(char: str) -> bool:
    return "\u2e80" <= char <= "\ud7ff" or "\uf900" <= char <= "\uffef" or char >= "\U00020000"


def lettering(texts: Sequence[object], most: int = 70) -> tuple[list[str], dict[str, Any]]:
    """Prepare users' text to be drawn as it is, and return it with a font that has its letters."""
    plain = [printable(str(text)) for text in texts]
    plain = [text if len(text) <= most else text[: most - 1] + "…" for text in plain]
    font: dict[str, Any] = {"parse_math": False, "usetex": False}
    if any(map(_is_cjk, "".join(plain))):
        if family := cjk_font():
            font["fontfamily"] = [*rcParams["font.family"], family]
        else:
            _ask_for_a_font()
            plain = ["".join("□" if _is_cjk(char) else char for char in text) for text in plain]
    return plain, font


def label(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    """Name the axes and the picture."""
    (x, y, title), font = lettering([x, y, title])
    ax.set_xlabel(x, **font)
    ax.set_ylabel(y, **font)
    ax.set_title(title, loc="left", fontsize="medium", **font)


def subtitle(ax: Axes, *texts: str, above: float = 0) -> None:
    """Add up to two small lines for each text beneath the title."""

    def wrap(text: str) -> list[str]:
        letters = 70 * len(text) // max(cell_len(text), 1)
        return textwrap.wrap(text, max(letters, 10), max_lines=2, placeholder=" …")

    wrapped = map(wrap, texts)
    lines, font = lettering([line for each in wrapped for line in each], 80)
    if not lines:
        return
    if ax.get_yscale() == "linear" and not 1e-4 < max(map(abs, ax.get_ylim())) < 1e6:
        ax.yaxis.set_major_formatter("{x:.6g}")  # a common factor would be written over these lines
    ax.annotate(
        "\n".join(lines),
        (0, 1),
        (0, 4 + above),
        "axes fraction",
        "offset points",
        color=GREY,
        size="small",
        **font,
    )
    (title,), font = lettering([ax.get_title("left")])
    ax.set_title(title, loc="left", fontsize="medium", pad=7 + above + 11 * len(lines), **font)


def caution_line(cautions: Sequence[tuple[str, str]]) -> str:
    """Name the topics of a fit's cautions, for a subtitle."""
    topics = dict.fromkeys(say(topic) for topic, _ in cautions)
    return say("Caution: {}. See the summary.", say("; ").join(topics)) if topics else ""


def points_wide(texts: Sequence[object]) -> float:
    """Measure the longest of some texts in small, bold type."""
    plain, font = lettering(texts)
    style = font_manager.FontProperties(family=font.get("fontfamily"), size="small", weight="bold")
    sizes = (text_to_path.get_text_width_height_descent(x, style, False)[0] for x in plain if x)
    return max(sizes, default=0.0)


def columns_beside(ax: Axes, columns: Sequence[tuple[str, Sequence[str]]]) -> float:
    """Set columns of text to the right of the lines 0, 1, 2, ..., under their headings.

    A heading may have two lines. Return the points that the columns take.
    """
    edge = 0.0
    for heading, cells in columns:
        lines = heading.split("\n")
        edge += points_wide([*lines, *cells]) + 10
        texts, font = lettering([*lines, *cells])
        place = {"textcoords": "offset points", "ha": "right", "size": "small", **font}
        title = "\n".join(texts[: len(lines)])
        ax.annotate(title, (1, 1), (edge, 2), "axes fraction", va="bottom", weight="bold", **place)
        for y, text in enumerate(texts[len(lines) :]):
            if text:
                ax.annotate(
                    text, (1, y), (edge, 0), ("axes fraction", "data"), va="center", **place
                )
    return edge


def ticks(axis: Any, names: Sequence[object], **style: Any) -> None:
    """Name the positions 0, 1, 2, ... of an axis."""
    texts, font = lettering(names, 40)
    axis.set_ticks(range(len(texts)), texts, **font, **style)


def log_axis(ax: Axes, which: Literal["x", "y"] = "x") -> None:
    """Put what is drawn on a logarithmic axis, with ticks that suit its span."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    span = np.ptp(np.log10(ax.get_xlim() if which == "x" else ax.get_ylim()))
    subs = (1, 1.5, 2, 3, 5, 7) if span < 0.8 else (1, 2, 5) if span < 3 else (1,)
    evenly = MaxNLocator(6, steps=[1, 2, 5, 10])
    axis.set_major_locator(evenly if span < 0.5 else LogLocator(subs=subs))
    axis.set(major_formatter=FuncFormatter(lambda x, _: f"{x:g}"), minor_formatter=NullFormatter())


def date_x(ax: Axes) -> None:
    """Show days since 1970 as dates, which is how matplotlib counts them too."""
    ax.xaxis_date()
    ax.tick_params(axis="x", labelrotation=25)


def legend(
    ax: Axes,
    entries: Sequence[tuple[Any, object]],
    title: str = "",
    below: bool = False,
    across: bool = False,
) -> None:
    """Add a legend of (artist, name) pairs."""
    texts, font = lettering([title, *(name for _, name in entries)], 40)
    place: dict[str, Any] = {"fontsize": "small"}
    if below:  # where the picture has no empty corner
        place |= {"loc": "upper center", "bbox_to_anchor": (0.5, -0.13), "ncols": 3}
    if across:
        place |= {
            "loc": "upper left",
            "ncols": len(entries),
            "columnspacing": 0.8,
            "handletextpad": 0.3,
        }
    box = ax.legend(
        [artist for artist, _ in entries],
        ["-"] * len(entries),
        frameon=not (below or across),
        **place,
    )
    box.set_title(texts[0])
    for item, text in zip([box.get_title(), *box.get_texts()], texts, strict=True):
        item.set(text=text, fontsize="small", visible=bool(text), **font)
