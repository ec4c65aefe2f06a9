from tests.monitor.shop import Shop, counts, leads, recount, week


def test_an_export_that_is_put_back_undoes_the_corrections_that_wait(tmp_path):
    frame = leads(n=200, weeks=1)
    shop = Shop(tmp_path, frame)
    shop.run(1)
    wrong = frame.copy()
    wrong.loc[frame.query("country != 'Serbia'").index[0], "country"] = "Serbia"
    shop.export(wrong)
    assert shop.run(2).rows.updated == 1  # It first sees a stale source, so its rows wait.
    shop.export(frame)
    assert counts(shop.run(3)) == recount(frame, week(3))
