"""Encode a source's text cells as the paper does, in the form that is stored and scored."""

import re

import numpy as np
import pandas as pd

from calfair.config.model import Feature
from calfair.dtypes import TEXT
from calfair.spelling import FLAGS, as_word, is_same_word

# These brands use many national endings (yahoo.de, hotmail.co.uk), so they go by name.
_CONSUMER_BRANDS = "gmail googlemail outlook hotmail live msn yahoo ymail aol gmx yandex protonmail"
_CONSUMER_DOMAINS = """
    icloud.com me.com mac.com mail.com email.com rocketmail.com proton.me pm.me zoho.com
    zohomail.com fastmail.com fastmail.fm hey.com duck.com tutanota.com tuta.io tuta.com
    web.de t-online.de freenet.de posteo.de mailbox.org arcor.de bluewin.ch aon.at
    libero.it virgilio.it alice.it tiscali.it tin.it email.it orange.fr wanadoo.fr free.fr sfr.fr
    laposte.net btinternet.com sky.com sapo.pt ziggo.nl telenet.be seznam.cz centrum.cz wp.pl
    o2.pl onet.pl interia.pl freemail.hu abv.bg ukr.net mail.ru bk.ru inbox.ru list.ru rambler.ru
    ya.ru net.hr t-com.hr siol.net t-2.net eunet.rs mts.rs sbb.rs ptt.rs t-com.me
    comcast.net verizon.net att.net sbcglobal.net cox.net uol.com.br bol.com.br rediffmail.com
    qq.com 163.com 126.com sina.com foxmail.com naver.com daum.net hanmail.net
"""
_CONSUMER = "|".join(
    [rf"{brand}\.(?:com?\.)?[a-z]{{2,3}}" for brand in _CONSUMER_BRANDS.split()]
    + [re.escape(domain) for domain in _CONSUMER_DOMAINS.split()]
)
_ALREADY_REDUCED = {"business": 1.0, "private": 0.0, "1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}


def reduce(values: pd.Series, feature: Feature) -> pd.Series:
    """Text for a category and float64 otherwise; null where a cell is blank or unreadable."""
    if feature.encoding == "number":
        return pd.to_numeric(values, errors="coerce").astype("float64")
    text = values.astype(TEXT).str.strip()
    text = text.where(text != "")
    if feature.encoding == "category":
        return _without_addresses(text, feature)
    encode = {"flag": _flag, "email": _business, "count": _count}[feature.encoding]
    return encode(text.str.lower(), feature).astype("float64")


def _without_addresses(text: pd.Series, feature: Feature) -> pd.Series:
    """No address is ever stored, even from a column declared as a category."""
    is_address = text.str.contains(r"\S@[^\s.]+\.\w")
    if not is_address.any():
        return text
    business = _business(text.str.lower(), feature)
    return text.mask(is_address, np.where(business == 0, "private", "business"))


def _flag(text: pd.Series, feature: Feature) -> pd.Series:
    words = {cell: as_word(cell) for cell in text.dropna().unique()}
    if feature.equals is None:
        return text.map({cell: FLAGS.get(word, np.nan) for cell, word in words.items()})
    wanted = as_word(feature.equals)
    return text.map({cell: float(is_same_word(word, wanted)) for cell, word in words.items()})


def _business(text: pd.Series, feature: Feature) -> pd.Series:
    """1 for an organisation's address and 0 for a consumer provider's."""
    domain = text.str.replace(r"(?s)^.*@|[>.\s]+$", "", regex=True)
    own = [domain.strip().lower() for domain in feature.private_domains]
    private = domain.str.fullmatch(_CONSUMER) | domain.isin(own)
    readable = domain.str.fullmatch(r"[^\s,;]+\.[^\s,;\d][^\s,;]+")
    return (~private).astype("float64").where(readable, text.map(_ALREADY_REDUCED))


def _count(text: pd.Series, feature: Feature) -> pd.Series:
    """The number of distinct items in each cell. A blank cell lists none."""
    split = re.compile(re.escape(feature.separator.lower()) if feature.separator else "[;,|]").split
    codes, cells = pd.factorize(text.fillna(""))
    counts = [len({item.strip(" []'\"") for item in split(cell)} - {""}) for cell in cells]
    return pd.Series(np.array(counts)[codes], index=text.index, name=text.name)
