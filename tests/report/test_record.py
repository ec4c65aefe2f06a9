from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from calfair.report.record import JUDGED, coverage, render_record
from calfair.results.run import Event, History, Point
from tests.report import samples
from tests.report.samples import AS_OF, WEEK, downloads, words_of


def week(number):
    return AS_OF + number * WEEK


def next_run(moment):
    return week((moment - AS_OF) // WEEK + 1)


def covered(statuses, start, end):
    points = [Point(as_of=week(at), status=status) for at, status in sorted(statuses.items())]
    found = coverage([p for p in points if p.as_of <= week(end)], week(start), week(end), next_run)
    return [((each.start - AS_OF) / WEEK, (each.end - AS_OF) / WEEK, each.state) for each in found]


def record(history, run_at):
    period = {"start": week(-4), "end": week(0)}
    return render_record(samples.run(), history, **period, next_run=next_run, run_at=run_at)


def test_time_before_the_first_run_with_bad_data_and_with_no_run_is_not_monitored():
    assert covered({0: "ok", 1: "invalid_data", 2: "alert", 6: "ok"}, -2, 10) == [
        (-2, 0, "Monitoring had not begun"),
        (0, 1, JUDGED),
        (1, 2, "The data was invalid"),
        (2, 3, JUDGED),
        (3, 6, "No run was made"),
        (6, 7, JUDGED),
        (7, 10, "No run was made"),
    ]


def test_a_late_run_is_no_gap():
    assert covered({0: "ok", 1.5: "ok", 2: "ok"}, 0, 3.1) == [(0, 3.1, JUDGED)]


@given(st.dictionaries(st.integers(0, 20), st.sampled_from(["ok", "no_data"])), st.integers(0, 19))
def test_a_week_counts_as_judged_exactly_when_it_had_a_good_run(statuses, start):
    stretches = covered(statuses, start, 21)
    assert (stretches[0][0], stretches[-1][1]) == (start, 21)
    assert all(before[1] == after[0] for before, after in pairwise(stretches))
    judged = {w for a, b, state in stretches if state == JUDGED for w in range(int(a), int(b))}
    assert judged == {at for at, status in statuses.items() if status == "ok" and at >= start}


def test_the_record_holds_what_was_in_force_in_the_period_and_nothing_that_ended_before():
    old = samples.incident("Italy", opened_at=week(-9), resolved_at=week(-5), state="resolved")
    accepted = samples.incident(opened_at=week(-8), accepted=samples.WAIVER)
    events = [
        Event(at=week(-7), kind="silence", summary="Over", detail={"key": old.key}),
        Event(at=week(-7), kind="accept", by="legal", summary="", detail={"key": accepted.key}),
        Event(at=week(-6), kind="model", summary="Model a went live"),
        Event(at=week(-1), kind="accept", by="compliance", summary="Accepted: a known gap"),
        Event(at=week(-1), kind="settings", summary="fairness.band changed from 0.8 to 0.7"),
        Event(at=week(-1), kind="calibrator", by="on-call", summary="Rolled back to calibrator 2"),
    ]
    history = History(events=events, incidents=[old, accepted])
    page = record(history, run_at=lambda moment: None)
    sheets = downloads(page)
    assert (
        "1 incident from 2 Feb 2026 to 2 Mar 2026, 1 open at its end, of which 1 accepted."
        in words_of(page)
    )
    assert [row[0] for row in sheets["incidents.csv"][1:]] == ["PPV drift for Serbia"]
    assert [row[2] for row in sheets["waivers.csv"][1:]] == ["legal", "compliance"]
    assert [row[1] for row in sheets["changes.csv"][1:]] == ["settings", "calibrator"]


def test_a_resolved_incident_is_recorded_with_what_was_first_found():
    first = samples.incident(opened_at=week(-3), summary="It fell.")
    last = first.model_copy(update={"summary": "It rose.", "resolved_at": week(-1)})
    runs = {week(-3): samples.run(incidents=[first])}
    sheet = downloads(record(History(incidents=[last]), runs.get))["incidents.csv"]
    assert sheet[1][2:] == ["2026-02-09", "2026-02-23", "It fell.", "It rose."]


def test_an_open_incident_is_recorded_with_its_size_and_acceptance_at_the_periods_end():
    first = samples.incident(opened_at=week(-3), summary="It is 0.6.")
    then = first.model_copy(update={"summary": "It is 0.4.", "accepted": samples.WAIVER})
    later = first.model_copy(update={"summary": "It is 0.1."})
    runs = {week(-3): samples.run(incidents=[first])}
    points = [
        Point(as_of=week(-4), status="inconclusive"),
        *(Point(as_of=week(n), status="inconclusive", open_incidents=[first.key]) for n in (-1, 0)),
    ]
    history = History(points=points, incidents=[later])
    period = {"start": week(-4), "end": week(0), "next_run": next_run, "run_at": runs.get}
    page = render_record(samples.run(incidents=[then]), history, **period)
    assert downloads(page)["incidents.csv"][1][4:] == [
        "It is 0.6.",
        "It is 0.4. Accepted by compliance on 23 Feb 2026: a known gap",
    ]
    assert "2 with an accepted incident; 1 with too little evidence" in words_of(page)


def test_an_undo_is_not_counted_as_an_acceptance():
    detail = [{"key": "k", "undo": undo} for undo in (False, True)]
    events = [Event(at=week(-1), kind="accept", summary="", detail=each) for each in detail]
    page = record(History(events=events), run_at=lambda moment: None)
    assert "Acceptances and silences 1 1 taken back" in words_of(page)
    assert [row[1] for row in downloads(page)["waivers.csv"][1:]] == ["accept", "undo of accept"]


def test_a_period_that_was_made_up_later_was_not_monitored_at_the_time():
    points = [Point(as_of=week(at), status="ok", caught_up=at == 1) for at in range(3)]
    first, late, last = coverage(points, week(0), week(3), next_run)
    assert (first.state, last.state) == (JUDGED, JUDGED)
    assert (late.start, late.end) == (week(1), week(2))
    assert "only afterwards" in late.state
