import shutil
import tempfile

import jinja2
import pytest

from calfair.report import rendering


@pytest.fixture
def render(tmp_path, monkeypatch):
    """Writes a template and renders it as a new process would, with its own temporary folder."""
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))

    def afresh(text):
        (tmp_path / "own.html").write_text(text)
        rendering._environment.cache_clear()
        return rendering.render("own.html", templates=str(tmp_path), word="<b>")

    yield afresh
    rendering._environment.cache_clear()


def test_a_template_is_compiled_once_and_again_when_it_changes(render, monkeypatch):
    assert render("{{ word }}") == "&lt;b&gt;"
    with monkeypatch.context() as patch:
        patch.delattr(jinja2.Environment, "compile")
        assert render("{{ word }}") == "&lt;b&gt;"
    assert render("{{ word }}!") == "&lt;b&gt;!"


def test_pages_render_where_compiled_templates_cannot_be_kept(render, tmp_path):
    render("one")
    shutil.rmtree(tmp_path / "temporary")
    (tmp_path / "other.html").write_text("two")
    assert rendering.render("other.html", templates=str(tmp_path)) == "two"
    assert render("three") == "three"
