"""Tell the Fairness page's own forms from a request that another site made a browser send."""

import hmac

from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.configuration import conf
from fastapi import HTTPException, Request


def form_token(user: BaseUser, monitor_name: str) -> str:
    """A value that only a page served to this user holds. All API servers share its key."""
    subject = repr(("calfair form", user.get_id(), monitor_name))
    return hmac.new(conf.get("api", "secret_key").encode(), subject.encode(), "sha256").hexdigest()


def refuse_foreign_form(request: Request, token: str, user: BaseUser, monitor_name: str) -> None:
    """Raise unless the form has its token and, where the browser says so, came from this site."""
    is_ours = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if not (
        is_ours and hmac.compare_digest(token.encode(), form_token(user, monitor_name).encode())
    ):
        raise HTTPException(403, "This form is not from the Fairness page. Reload and try again.")
