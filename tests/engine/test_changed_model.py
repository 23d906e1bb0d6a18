import pytest

from termchat.core.errors import TermchatError


def test_a_file_cut_short_between_requests_is_refused_until_it_is_whole(tiny):
    driver = tiny()
    path = driver.model.path
    whole = path.read_bytes()
    path.write_bytes(whole[:1000])
    with pytest.raises(TermchatError, match="cut short"):
        driver.generate("go", max_tokens=2)
    path.write_bytes(whole)
    assert len(driver.generate("go", max_tokens=2).text) == 2


def test_a_loaded_model_outlives_its_deleted_file(tiny):
    driver = tiny()
    driver.model.path.unlink()
    assert len(driver.generate("go", max_tokens=2).text) == 2
