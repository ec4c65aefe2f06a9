"""A monitor of leads that a user's own model has not seen."""

import numpy as np
import pandas as pd

from tests.models.fitted import make_leads
from tests.monitor.shop import START, Shop

NEW, NEW_WON = make_leads(400, seed=5)


def shop_with(folder, file, leads=NEW, every="1min"):
    created = START + pd.Timedelta(every) * pd.Series(np.arange(1, len(leads) + 1))
    export = leads.assign(id=range(len(leads)), created=created, won=NEW_WON)
    return Shop(folder, export, columns={"score": None, "outcome_time": None}, model={"path": file})
