import re
import subprocess
import sys

from calfair.report.terminal import show_audit, show_history, show_run
from tests.report import samples


def test_a_run_shows_its_verdict_next_step_and_ratios_within_80_columns(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    run = samples.run()
    show_run(run)
    out, ppv = capsys.readouterr().out, run.groups[1].metrics["ppv"]
    assert "Alert. Serbia" in out
    assert "Next: calfair mitigate monitor.yml" in out
    cell = f"{ppv.ratio:.2f} ✕ {ppv.ratio_low:.2f}–{ppv.ratio_high:.2f}"
    assert re.search(rf"^Serbia +{run.groups[1].n:,} +{cell}", out, re.M)


def test_an_incident_is_shown_with_its_cause_and_history_names_it(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    run = samples.run(incidents=[samples.incident(**samples.explained())])
    show_run(run)
    show_history([run.point()])
    out = capsys.readouterr().out
    for answer in ("Why: Most of it", "Paid leads convert", "What to do: If the new model"):
        assert answer in out
    assert out.splitlines()[-1].split()[-1] == "drift/ppv/Serbia"


def test_many_groups_fit_on_a_screen_and_the_rest_are_counted(capsys):
    show_run(samples.run(samples.many(178)))
    out = capsys.readouterr().out
    assert len(out.splitlines()) < 45
    assert "166 more groups" in out


def test_names_are_never_markup_emoji_or_escape_codes(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    run = samples.run(samples.HOSTILE, incidents=list(map(samples.incident, samples.HOSTILE)))
    show_run(run)
    show_history(samples.history(run).points)
    show_audit(samples.audited(samples.HOSTILE))
    out = capsys.readouterr().out
    assert "[red]x[/red] :smile:" in out
    assert "<script>alert(1)</script>" in out
    assert not set(out) & set("\x1b\r😄")


def test_printing_a_status_imports_no_heavy_library():
    code = "import sys, calfair.report.terminal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "numpy", "jinja2", "PIL"} & set(loaded)
