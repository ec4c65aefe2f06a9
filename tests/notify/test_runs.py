from tests import servers
from tests.monitor.shop import Shop, leads


def test_a_replay_is_silent_and_live_runs_tell_what_is_open_what_broke_and_what_mended(tmp_path):
    frame = leads(n=6000, weeks=16)
    frame.loc[frame.country == "Serbia", "won"] = 0.0
    with servers.webhook() as hook, servers.webhook() as pulse:
        channels = [{"type": "webhook", "url": hook.url}, {"type": "heartbeat", "url": pulse.url}]
        shop = Shop(tmp_path, frame, notify=channels)
        assert shop.replay(1, 13).status == "alert"
        assert hook.requests == pulse.requests == []
        shop.run(14)
        shop.export(frame.drop(columns="country"))
        assert shop.run(15).stopped
        assert len(pulse.requests) == 1
        shop.export(frame)
        shop.run(15)
        shop.run(15)
    assert [
        [(each["change"], each["kind"], each["group"]) for each in request.json["incidents"]]
        for request in hook.requests
    ] == [
        [("opened", "breach", "Serbia")],
        [("opened", "data", None)],
        [("resolved", "data", None)],
    ]
