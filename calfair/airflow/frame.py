"""What a page needs to work inside the frame that Airflow shows it in."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import Any

from calfair.airflow import names
from calfair.bundled import bundled


def frame_context(page: str) -> dict[str, Any]:
    """The variables of every page under the path `page`."""
    return {"page": page, "site": page.removesuffix(names.PAGE), "frame": _script()}


@cache
def _script() -> dict[str, str]:
    """The one script, with the hash by which the page's security policy allows no other."""
    script = (bundled("templates") / "airflow_frame.js").read_text(encoding="utf-8")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return {"script": script, "digest": f"sha256-{digest}"}
