"""One attempt to hand a message to a webhook or a mail server."""

import base64
import hmac
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from urllib.parse import unquote

import httpx

from heartward_cloud.notify.contacts import SECRET_PREFIX, Contact, ContactKind
from heartward_cloud.notify.deliveries import Delivery
from heartward_cloud.settings import Settings
from heartward_shared.alerts import Priority
from heartward_shared.clock import US_PER_S, Clock, to_datetime
from heartward_shared.errors import HeartwardError
from heartward_shared.ports import is_loopback

# The longest that an urgent alert may take; a receiver slower than this is as good as down.
TIMEOUT_S = 10.0


class SendError(HeartwardError):
    """A message was not taken. The cause holds nothing of the target's address or reply."""


class Sender:
    """Safe to use from many threads."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._tls = ssl.create_default_context()

    def send(self, contact: Contact, delivery: Delivery) -> None:
        """Deliver a message, or raise `SendError`."""
        try:
            (self._mail if contact.kind is ContactKind.MAIL else self._post)(contact, delivery)
        except (httpx.TimeoutException, TimeoutError):
            raise SendError(f"no answer in {TIMEOUT_S:g} s") from None
        except smtplib.SMTPRecipientsRefused:
            raise SendError("the mail server refused the address") from None
        except smtplib.SMTPResponseException as error:
            raise SendError(f"the mail server answered {error.smtp_code}") from None
        except httpx.ProtocolError:
            raise SendError("the answer was missing or not HTTP") from None
        except (httpx.HTTPError, OSError) as error:
            raise SendError(str(error) or type(error).__name__) from None

    def _post(self, contact: Contact, delivery: Delivery) -> None:
        assert contact.secret is not None
        body, time_s = delivery.body.encode(), self._clock() // US_PER_S
        key = base64.b64decode(contact.secret.removeprefix(SECRET_PREFIX))
        signature = hmac.digest(key, f"{delivery.id}.{time_s}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "user-agent": "Heartward",
            "webhook-id": delivery.id,
            "webhook-timestamp": str(time_s),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        may_use_proxy = not is_loopback(httpx.URL(contact.target).host)
        with (
            httpx.Client(
                verify=self._tls, timeout=TIMEOUT_S, follow_redirects=False, trust_env=may_use_proxy
            ) as client,
            # The reply's body is never read, so it can be neither endless nor huge.
            client.stream("POST", contact.target, content=body, headers=headers) as response,
        ):
            if not response.is_success:
                raise SendError(f"it answered {response.status_code}")

    def _mail(self, contact: Contact, delivery: Delivery) -> None:
        settings, url = self._settings, self._settings.smtp_url
        if url is None or url.host is None or settings.smtp_sender is None:
            raise SendError("no mail server is set in HEARTWARD_SMTP_URL")
        message = EmailMessage()
        message["From"], message["To"] = settings.smtp_sender, contact.target
        message["Subject"] = f"[Heartward] {delivery.title}"
        message["Date"] = to_datetime(delivery.queued_us)
        message["Message-ID"] = f"<{delivery.id}@{settings.smtp_sender.rpartition('@')[2]}>"
        message["Auto-Submitted"] = "auto-generated"
        if delivery.priority is Priority.HIGH:
            message["Importance"] = "high"
        message.set_content(delivery.body, cte="quoted-printable")
        host, port = url.host.strip("[]"), url.port or 0
        with closing(
            smtplib.SMTP_SSL(host, port, timeout=TIMEOUT_S, context=self._tls)
            if url.scheme == "smtps"
            else smtplib.SMTP(host, port, timeout=TIMEOUT_S)
        ) as server:
            if url.scheme == "smtp" and not is_loopback(host):
                server.starttls(context=self._tls)
            if url.username:
                file = settings.smtp_password_file
                server.login(
                    unquote(url.username), file.read_text().strip() if file else unquote(url.password or "")
                )
            server.send_message(message)
            # The mail has been taken: a failed goodbye must not send it again.
            with suppress(OSError):
                server.quit()
