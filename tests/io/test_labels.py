import numpy as np
import pytest
from scipy.io import savemat

from bttadg_sk._io.labels import read_label_codes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "1\n2\n1",
        "1\r\n2\r\n\r\n1\r\n\r\n",
        "1,2,1\n",
        "1 2 1\n",
        "   1.0000000e+00\n   2.0000000e+00\n   1.0000000e+00\n",
        '"1";\n"2";\n"1";\n',
        "Klasse\n1\n2\n1\n",
        "Labels of day 2\n\ntrial;Label\n1;1,0\n2;2,0\n3;1,0\n",
        ",0\n0,1\n1,2\n2,1\n",
    ],
)
def test_read_label_codes_accepts_text_dialects(tmp_path, text, encoding):
    (path := tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    assert read_label_codes(path) == ["1", "2", "1"]


def test_read_label_codes_keeps_names_with_spaces(tmp_path):
    (path := tmp_path / "labels.txt").write_text("left hand\nright hand\n")
    assert read_label_codes(path) == ["left hand", "right hand"]


@pytest.mark.parametrize(
    "variables",
    [
        {"classlabel": np.array([[1], [2], [1]], np.uint8)},
        {"truth": [1.0, 2.0, 1.0]},
        {"classlabel": np.array(["1", "2", "1"], object), "rate": 250},
    ],
)
def test_read_label_codes_reads_matlab_vectors(tmp_path, variables):
    savemat(tmp_path / "labels.mat", variables)
    assert read_label_codes(tmp_path / "labels.mat") == ["1", "2", "1"]


def test_read_label_codes_names_cause(tmp_path):
    savemat(tmp_path / "two.mat", {"a": 1, "b": 2})
    savemat(tmp_path / "matrix.mat", {"a": np.eye(2)})
    (tmp_path / "table.csv").write_text("2,1\n1,1\n1,2\n")
    (tmp_path / "empty.txt").touch()
    for name, message in {
        "two.mat": "variables",
        "matrix.mat": "not a vector",
        "table.csv": "several columns",
        "empty.txt": "no codes",
        "absent.txt": "No such file",
    }.items():
        with pytest.raises(ValueError, match=f"{name} can't be read: .*{message}"):
            read_label_codes(tmp_path / name)
