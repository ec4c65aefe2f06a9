"""An email that Gmail and Outlook both show whole: text, HTML, inline PNGs and the report."""

from collections.abc import Collection
from dataclasses import dataclass, field
from email import policy
from email.message import EmailMessage
from email.utils import formatdate
from hashlib import sha256

from calfair.config.notify import Channel
from calfair.connections import Connection
from calfair.notify.channels import smtp
from calfair.notify.wording import line

_SEVEN_BIT = policy.SMTP.clone(cte_type="7bit")
"""Not every relay takes 8-bit bodies."""


@dataclass(frozen=True)
class EmailContent:
    key: str
    subject: str
    text: str
    html: str
    images: dict[str, bytes] = field(default_factory=dict)
    """PNGs by the Content-ID that `html` refers to."""
    attachments: dict[str, str] = field(default_factory=dict)
    """HTML pages by file name."""


def send(
    content: EmailContent, channel: Channel, connection: Connection, skip: Collection[str] = ()
) -> None:
    """Send to the channel's addresses but those in `skip`. The To header names them all."""
    email = compose(content, channel.sender or smtp.default_sender(connection), channel.to)
    smtp.submit(email, [address for address in channel.to if address not in skip], connection)


def compose(content: EmailContent, sender: str, to: list[str]) -> EmailMessage:
    email = EmailMessage(_SEVEN_BIT)
    # Python decodes an =?encoded?= word when a header is set, line breaks included.
    email["Subject"] = line(content.subject, 250).replace("=?", "= ?")
    email["From"] = line(sender)
    email["To"] = ", ".join(to)
    email["Date"] = formatdate(usegmt=True)
    email["Message-ID"] = f"<{sha256(content.key.encode()).hexdigest()[:32]}@calfair.invalid>"
    email["Auto-Submitted"] = "auto-generated"
    email.set_content(content.text)
    email.add_alternative(content.html, subtype="html")
    *_, page = email.iter_parts()
    for cid, png in content.images.items():
        page.add_related(png, "image", "png", cid=f"<{cid}>", disposition="inline")
    for name, html in content.attachments.items():
        email.add_attachment(html, subtype="html", filename=name, cte="base64")
    return email
