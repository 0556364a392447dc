"""Posting an event, signed as Standard Webhooks 1.0 specifies."""

import base64
import hmac
import json

import httpx

from app.db import now
from app.deliveries.service import SECRET_PREFIX
from app.deliveries.tables import Delivery
from app.errors import UnavailableError

TIMEOUT_SECONDS = 15


def post(delivery: Delivery) -> str:
    """The receiver's reply is never read: only its status counts."""
    event = {
        "type": delivery.event,
        "timestamp": delivery.created_at.isoformat(),
        "data": {"case_id": str(delivery.case_id)},
    }
    body, sent_at, destination = json.dumps(event).encode(), int(now().timestamp()), delivery.destination
    key = base64.b64decode(str(destination.secret).removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{delivery.id}.{sent_at}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "LesionLens",
        "webhook-id": str(delivery.id),
        "webhook-timestamp": str(sent_at),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        with httpx.stream(
            "POST", destination.address, content=body, headers=headers, timeout=TIMEOUT_SECONDS, follow_redirects=False
        ) as reply:
            outcome = f"The receiver answered {reply.status_code}."
    except httpx.HTTPError as error:
        raise UnavailableError(f"The receiver did not answer: {type(error).__name__}.") from error
    if not reply.is_success:
        raise UnavailableError(outcome + " Redirects are not followed." * reply.is_redirect)
    return outcome
