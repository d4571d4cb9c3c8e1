import numpy as np
import pandas as pd

from bttadg_sk._cli import main, outputs
from tests.helpers import write_subject_files


def test_report_and_csv_escape_names(small_data, tmp_path):
    names = ["=1+1", "<img src=x onerror=alert(1)>", "$\\frac$ é"]
    renamed = type(small_data)(**small_data)
    renamed["y"] = np.where(small_data.y == "left_hand", "<script>$\\x$", "_right")
    renamed["X"] = small_data.X * (np.arange(len(small_data.y)) != 5)[:, None, None]
    csv = tmp_path / "scores.csv"
    page = tmp_path / "page.html"
    options = "--sessions 0 --window 0.5 2.5 --band 7 30 --resample 100"
    directory = write_subject_files(tmp_path, renamed, names)
    main(
        [
            "evaluate",
            "--data",
            directory,
            "--output",
            str(csv),
            "--report",
            str(page),
            *options.split(),
        ]
    )
    scores = pd.read_csv(csv)
    assert set(scores["subject"]) == {"'=1+1", *names[1:]}
    assert set(scores["n_trials"]) == {20}
    html = page.read_text("utf-8")
    assert "&lt;img src=x" in html
    assert "<script" not in html
    assert html.count("<img") == html.count('<img src="data:image/svg') == 9
    assert outputs.SCORES.has_content(csv)
    assert outputs.REPORT.has_content(page)
