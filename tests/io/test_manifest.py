import pytest

from bttadg_sk._io.manifest import read_manifest

CLEAN = "file,subject,session,labels\nZoë/a.edf,Zoë,01,l.txt\nZoë/b.edf,Zoë,NA,\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "Zoë").mkdir()
    for name in "ab":
        (tmp_path / f"Zoë/{name}.edf").touch()
    return tmp_path / "manifest.csv"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").replace("/", "\\"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "sep=;\nPilot study, 2024;;;\n;;;\n" + CLEAN.replace(",", " ; ") + ";;;\n",
        'Notes,Session,"Subject",File ,LABELS\n"a, b",01,Zoë,Zoë/a.edf,l.txt\n'
        ",NA,zoë,Zoë/b.edf\n",
    ],
)
def test_read_manifest_accepts_spreadsheet_dialects(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    rows = [
        (row.path, row.subject, row.session, row.labels) for row in read_manifest(path)
    ]
    assert rows == [
        (path.parent / "Zoë/a.edf", "Zoë", "01", path.parent / "l.txt"),
        (path.parent / "Zoë/b.edf", "Zoë", "NA", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("subject", "person"), "lacks the columns subject"),
        ("file,subject,session\n", "lists no recordings"),
        (CLEAN.replace(",Zoë,", ",,"), "line 2, .* line 3: the subject is empty"),
        (CLEAN.replace("b.edf", "c.edf"), r"line 3 \(Zoë/c.edf\): there is no such file"),
        (CLEAN.replace(",Zoë,01", ",Lee, Zoë,01"), "line 2 has 5 cells"),
        ("PK\x03\x04", "save it as CSV"),
    ],
)
def test_read_manifest_names_invalid_lines(path, text, message):
    path.write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        read_manifest(path)
