from itertools import combinations

import pytest

from tests import servers
from tests.remedies.applicants import applicants
from tests.study.commands import calfair, try_only

BOXES = """all => all.map(each => {
    const {left, right, top, bottom} = each.getBoundingClientRect()
    return {left, right, top, bottom, text: each.textContent}
})"""


@pytest.mark.services
def test_on_a_phone_no_label_covers_another_or_a_mark_and_all_can_be_read(tmp_path, monkeypatch):
    try_only(monkeypatch, "drop_attribute", "reweighting", "uniform_resampling", "group_cutoffs")
    applicants(1500, 0).to_csv(tmp_path / "rows.csv", index=False)
    options = ["--group", "group", "--outcome", "won", "--learner", "logistic", "--allow-attribute"]
    calfair("mitigate", tmp_path / "rows.csv", *options, "--max-cost", 0.2, "--out", tmp_path)
    with servers.browser() as browser:
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.goto((tmp_path / "mitigate.html").as_uri())
        chart = page.locator(".tradeoff > svg")
        labels, marks = (chart.locator(each).evaluate_all(BOXES) for each in (".name", ".dot"))
        assert chart.locator(".ring").count() == 1

    def overlap(a, b):
        across = a["left"] < b["right"] and b["left"] < a["right"]
        return across and a["top"] < b["bottom"] and b["top"] < a["bottom"]

    names = {label["text"].partition(" ")[2] for label in labels}
    assert (len(labels), names) == (5, {"", "doing nothing", "recommended"})
    assert not any(overlap(*pair) for pair in combinations(labels, 2))
    assert not any(overlap(label, mark) for label in labels for mark in marks)
    assert min(label["bottom"] - label["top"] for label in labels) >= 10
