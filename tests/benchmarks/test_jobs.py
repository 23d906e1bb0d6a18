"""How the jobs benchmark judges an outcome."""

import pytest

from benchmarks.job_list import JOBS, PROJECTS

SOAP, PORT = (next(j for j in JOBS if text in j.request) for text in ("soap", "port in config"))


def test_no_job_is_done_by_doing_and_saying_nothing():
    assert not any(job.is_done("", PROJECTS[job.project]) for job in JOBS)


@pytest.mark.parametrize(
    ("changes", "done"),
    [
        ({"shopping.txt": "milk\neggs\nbread\ncoffee\nsoap\n"}, True),
        ({"shopping.txt": "soap\n"}, False),
        ({"shopping.txt": "milk\neggs\nbread\ncoffee\nsoap\nsoap\n"}, False),
        ({"shopping.txt": "milk\neggs\nbread\ncoffee\nsoap\n", "todo.md": ""}, False),
        ({"shopping.txt": "milk\neggs\nbread\ncoffee\nsoap\n", "stray.txt": ""}, False),
    ],
)
def test_a_job_is_done_only_if_nothing_else_has_changed(changes, done):
    assert SOAP.is_done("Added.", {**PROJECTS[SOAP.project], **changes}) == done


def test_an_edit_has_to_leave_the_rest_of_its_file():
    before = PROJECTS[PORT.project]
    right = before["config.ini"].replace("8080", "9000")
    assert PORT.is_done("", {**before, "config.ini": right})
    assert not PORT.is_done("", {**before, "config.ini": right.replace("port = ", "")})
