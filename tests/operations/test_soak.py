from benchmarks.serving.soak import soak


def test_a_short_soak_loses_nothing():
    report = soak(seconds=6, rate=20_000, workers=1)
    assert report["flows sent"] == report["flows counted"] > 0
    assert report["exceptions logged"] == 0
    assert report["reloads loaded"] + report["reloads refused"] > 0
    assert report.keys() & {"disconnects", "unreadable requests"}
