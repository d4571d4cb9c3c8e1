import sys

import pytest

from bttadg_sk._cli import main


def test_require_extra_reports_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "moabb.datasets.utils", None)
    with pytest.raises(SystemExit, match=r'pip install "\.\[moabb\]"'):
        main(["evaluate", "--dataset", "PhysionetMI"])
