import numpy as np
from rich.cells import cell_len

import surefit


def test_columns_align_with_chinese_names(frame):
    frame = frame.rename(columns={"x": "密度", "z": "含糖率"})
    lines = str(surefit.fit("real ~ 密度 + 含糖率 + w", frame)).split("\n\n")[1].splitlines()[:5]
    assert len({cell_len(line.rstrip("*. ")) for line in lines}) == 1


def test_it_says_what_was_modelled_dropped_and_aliased(frame):
    frame.loc[:2, "x"], frame.loc[2:3, "g"], frame.loc[9, "w"] = np.nan, None, 0
    frame["twice"] = 2 * frame.x - frame.z
    text = str(surefit.fit("h ~ x + z + g + twice", frame, family="binomial", weights="w"))
    assert "h is 'v' (against 'u')" in text
    assert "4 dropped for missing values (x: 3, g: 2, twice: 3); 1 left out for zero weight" in text
    assert "'twice' duplicates a combination of 'x', 'z'." in text
    assert "Certificate: global optimum" in text and "rank 5 of 6" in text


def test_levels_stay_text(frame):
    frame["g"] = frame.g.replace({"b": "b<script>", "c": "c\x1b[2J\nd"})
    fit = surefit.fit("real ~ g", frame)
    assert "\x1b" not in str(fit) and r"c\x1b[2J\n" in str(fit)
    assert "<script>" not in fit._repr_html_() and "b&lt;script&gt;" in fit._repr_html_()
