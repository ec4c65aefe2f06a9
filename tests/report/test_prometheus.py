from prometheus_client.parser import text_string_to_metric_families

from calfair.report.prometheus import exposition
from tests.report import samples


def values(runs, name, **labels):
    families = text_string_to_metric_families(exposition(runs))
    found = (sample for family in families for sample in family.samples if sample.name == name)
    return [sample.value for sample in found if labels.items() <= sample.labels.items()]


def test_ratios_survive_under_any_name():
    run = samples.run(samples.HOSTILE)
    for group in run.groups:
        ratio = values([run], "calfair_ratio", group=group.group, metric="ppv")
        assert ratio == [group.metrics["ppv"].ratio]


def test_an_undefined_ratio_is_absent_not_zero():
    run = samples.run(samples.many(178), 2000)
    undefined = next(g.group for g in run.groups if g.metrics["ppv"].ratio is None)
    assert values([run], "calfair_leads", group=undefined)
    assert not values([run], "calfair_ratio", group=undefined, metric="ppv")
    assert not values([run], "calfair_breach", group=undefined, metric="ppv")


def test_each_monitor_counts_its_open_incidents_with_zeros_to_alert_on():
    accepted = samples.incident("Italy", accepted=samples.WAIVER)
    runs = [
        samples.run(incidents=[samples.incident(), accepted]),
        samples.run(ratio=1, monitor="other"),
    ]
    assert values(runs, "calfair_open_incidents", kind="drift", severity="page") == [1, 0]
    assert values(runs, "calfair_waived_incidents") == [1, 0]
    assert values(runs, "calfair_status", status="alert") == [1, 0]
