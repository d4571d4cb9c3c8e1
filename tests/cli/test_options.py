import pytest

from tests.helpers import fit_fixed_length_decoder, run_command


@pytest.mark.filterwarnings("ignore:.*no decodable signal")
@pytest.mark.parametrize("line", ["predict MODEL run.edf", "live MODEL --stream unused"])
def test_load_decoder_explains_custom_module(raws, tmp_path, line):
    path = tmp_path / "model.npz"
    fit_fixed_length_decoder(raws).save(path)
    with pytest.raises(SystemExit, match=r"In Python.*bttadg_sk\.load\(.*module=\.\.\."):
        run_command(line, MODEL=path)
