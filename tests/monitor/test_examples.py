"""The monitors in examples/, on the public data that they are written for."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from calfair.config import load_monitor
from calfair.monitor.run import replay
from calfair.study.train import train

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "until", "end", "reference"),
    [
        ("hotel-bookings", "2015-08-31", "2015-12-31", "PRT"),
        ("bank-marketing", "2008-07-31", "2009-06-01", "married"),
    ],
)
def test_a_model_trained_on_early_data_is_monitored_through_later(
    real_data, tmp_path, name, until, end, reference
):
    data = shutil.copy(real_data / f"{name}.csv.gz", tmp_path)
    monitor = load_monitor(shutil.copy(EXAMPLES / f"{name}.yml", tmp_path))
    train(monitor, until=until)
    result = replay(monitor, start=until, end=end)

    times = pd.read_csv(data, sep=";" if "bank" in name else ",")[monitor.columns.time]
    times = pd.to_datetime(times, utc=True)
    monitored = times[times > pd.Timestamp(until, tz="UTC")]
    assert (result.rows.read, result.rows.in_training) == (len(times), len(times) - len(monitored))
    assert (
        sum(group.n for group in result.groups)
        == monitored.between(result.span.start, result.as_of).sum()
    )
    assert result.reference == reference
    assert result.serving.calibrator > 0
    assert result.delta_p[monitor.columns.group].false_positives.n > 0
    assert reference in Path(result.report).read_text()
