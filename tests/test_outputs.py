"""Files that the user names for output."""

import pytest

from flowsieve.errors import FlowsieveError
from flowsieve.outputs import check_report, replacing, save_report

PAGE = "<!doctype html>\n<title>flowsieve report: {}</title>"


@pytest.mark.parametrize("earlier", [None, "", PAGE.format("old")])
def test_a_report_replaces_nothing_an_empty_file_or_a_report(tmp_path, earlier):
    path = tmp_path / "report.html"
    if earlier is not None:
        path.write_text(earlier)

    save_report(path, PAGE.format("new"))

    assert (path.read_text(), list(tmp_path.iterdir())) == (PAGE.format("new"), [path])


@pytest.mark.parametrize("theirs", ["a,b\n1,2\n", "<!doctype html><title>My notes</title>"])
def test_a_report_leaves_any_other_file_alone(tmp_path, theirs):
    path = tmp_path / "data.html"
    path.write_text(theirs)

    with pytest.raises(FlowsieveError, match="not an earlier output"):
        save_report(path, PAGE)

    assert path.read_text() == theirs


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("no/r.html", "does not exist")])
def test_a_name_that_cannot_be_written_is_refused_beforehand(tmp_path, name, cause):
    with pytest.raises(FlowsieveError, match=cause):
        check_report(tmp_path / name)


def test_a_failure_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"earlier")

    def fail_halfway():
        with replacing(path) as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_halfway()

    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"earlier", [path])


def test_a_link_and_the_permissions_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)

    with replacing(link) as stream:
        stream.write(b"new")

    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)
