from tests.monitor.shop import START, Shop, leads


def test_a_new_monitors_table_starts_with_its_first_lead(tmp_path):
    assert Shop(tmp_path, leads()).run(1).span.start.date() == START.date()
