import asyncio
import json
import ssl
from base64 import b64decode
from email import message_from_bytes, policy
from urllib.parse import parse_qsl

import pytest
from aiosmtpd.smtp import AuthResult
from hypothesis import example, given
from hypothesis import strategies as st

from calfair.connections import Connection
from calfair.demo.receivers import Inbox, Reply
from calfair.errors import ConfigError, DeliveryError
from calfair.notify.channels import oauth2, smtp
from calfair.notify.channels.mail import EmailContent, compose
from calfair.notify.channels.transport import PartlySentError, RejectedError, UnavailableError
from tests import servers
from tests.notify.scenes import SECRET

TO = ["sales@example.com", "legal@example.com"]


def submit(box, host="127.0.0.1", password=None, **extra):
    email = compose(EmailContent("key", "Subject", "ΔP", "<p>ΔP</p>"), "calfair@example.com", TO)
    login = password and "calfair"
    smtp.submit(email, TO, Connection("smtp", host, box.port, login, password, extra=extra))


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, and a server's context that presents it."""
    folder = tmp_path_factory.mktemp("tls")
    servers.certificate(folder)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return str(folder / "cert.pem"), context


@pytest.fixture
def guarded(certificate):
    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == SECRET.encode(), handled=False)

    options = {"require_starttls": True, "auth_required": True, "authenticator": check}
    with servers.inbox(tls_context=certificate[1], **options) as box:
        yield box


@pytest.mark.parametrize("extra", [{}, {"disable_tls": "false", "disable_ssl": True}])
def test_mail_goes_over_starttls_after_a_login(guarded, certificate, monkeypatch, extra):
    monkeypatch.setenv("SSL_CERT_FILE", certificate[0])
    submit(guarded, password=SECRET, **extra)
    assert guarded.messages[0].get_body(["plain"]).get_content().strip() == "ΔP"


def test_a_wrong_password_is_named_and_not_repeated(guarded, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", certificate[0])
    with pytest.raises(DeliveryError, match=r"^the mail server refused the login \(535\)$"):
        submit(guarded, password="wrong")


def test_an_untrusted_certificate_stops_the_send(guarded):
    with pytest.raises(DeliveryError, match="certificate is not trusted"):
        submit(guarded, password=SECRET)


def test_tls_from_the_first_byte_is_verified_too(certificate, monkeypatch):
    with servers.inbox(ssl_context=certificate[1]) as box:
        with pytest.raises(DeliveryError, match="certificate is not trusted"):
            submit(box, disable_tls=True)
        monkeypatch.setenv("SSL_CERT_FILE", certificate[0])
        submit(box, disable_tls=True)
    assert len(box.messages) == 1


def test_mail_leaves_the_machine_unencrypted_only_when_asked(monkeypatch):
    monkeypatch.setattr(smtp, "_THIS_MACHINE", ())
    with servers.inbox() as box:
        with pytest.raises(DeliveryError, match="offers no STARTTLS"):
            submit(box)
        submit(box, disable_tls="true", disable_ssl="true")
    assert len(box.messages) == 1


class Picky(Inbox):
    refusal = "550 No such user"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("legal"):
            return self.refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"


def test_a_refused_recipient_is_named_and_the_others_get_the_mail():
    with servers.inbox(Picky()) as box, pytest.raises(PartlySentError, match="refused legal@"):
        submit(box)
    assert len(box.messages) == 1


def test_a_greylisted_recipient_is_left_waiting_and_the_others_get_the_mail():
    with servers.inbox(Picky()) as box, pytest.raises(PartlySentError, match="451") as caught:
        box.refusal = "451 Try again later"
        submit(box)
    assert (len(box.messages), caught.value.waiting) == (1, ["legal@example.com"])


def test_a_message_that_is_too_large_is_rejected_and_not_an_outage():
    with servers.inbox(data_size_limit=100) as box, pytest.raises(RejectedError, match="552"):
        submit(box)


@given(st.text())
@example("x\r\nBcc: other@example.org")
@example("=?utf-8?q?x=0D=0ABcc:_other@example.org?=")
def test_any_subject_stays_one_header_of_a_seven_bit_message(subject):
    def headers(text):
        sent = compose(EmailContent("key", text, text, text), "calfair@example.com", TO).as_bytes()
        assert sent.isascii()
        return message_from_bytes(sent, policy=policy.default).keys()

    assert headers(subject) == headers("plain")


def test_a_connection_may_turn_off_the_check_of_the_certificate(guarded):
    submit(guarded, password=SECRET, ssl_context="none")
    assert len(guarded.messages) == 1


class Slow(Inbox):
    async def handle_DATA(self, server, session, envelope):
        answer = await super().handle_DATA(server, session, envelope)
        await asyncio.sleep(1.5)
        return answer


def test_a_relay_that_is_slow_to_answer_is_waited_for_and_never_retried_at_once(monkeypatch):
    with servers.inbox(Slow()) as box:
        submit(box, timeout="1")
        monkeypatch.setattr(smtp, "_VERDICT_TIMEOUT", 0)
        with pytest.raises(DeliveryError, match="did not say whether") as caught:
            submit(box, timeout="1")
    assert not isinstance(caught.value, UnavailableError)


class Bearer(Inbox):
    async def auth_XOAUTH2(self, server, args):
        proof = f"user=calfair\x01auth=Bearer {SECRET}\x01\x01".encode()
        return AuthResult(success=b64decode(args[1]) == proof, handled=False)


def test_oauth2_logs_in_with_a_given_token_or_one_from_client_credentials(certificate, monkeypatch):
    def tokens(request):
        form = dict(parse_qsl(request.body.decode()))
        if (form["grant_type"], form["client_secret"]) != ("client_credentials", "right"):
            return Reply(400, '{"error_description": "AADSTS7000215: Invalid client secret."}')
        return Reply(200, json.dumps({"access_token": SECRET}))

    monkeypatch.setenv("SSL_CERT_FILE", certificate[0])
    login = {"password": "unused", "auth_type": "oauth2"}
    client = {"client_id": "app", "tenant_id": "firm"}
    with (
        servers.inbox(Bearer(), tls_context=certificate[1], auth_required=True) as box,
        servers.webhook(tokens) as authority,
    ):
        monkeypatch.setattr(oauth2, "_AUTHORITY", authority.url)
        submit(box, **login, access_token=SECRET)
        submit(box, **login, **client, client_secret="right")
        with pytest.raises(DeliveryError, match="refused the login"):
            submit(box, **login, access_token="expired")
        with pytest.raises(ConfigError, match="`token_url` is not supported"):
            submit(box, **login, **client, client_secret="right", token_url=authority.url)
        with pytest.raises(DeliveryError, match="AADSTS7000215") as caught:
            submit(box, **login, **client, client_secret="wrong")
    assert not isinstance(caught.value, RejectedError)
    assert (len(box.messages), authority.requests[0].path) == (2, "/firm/oauth2/v2.0/token")
