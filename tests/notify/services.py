"""Stand-ins for hosted services. Each refuses what the service's documentation says it does."""

import json
import re
import time

from calfair.demo.receivers import Reply

ROUTING_KEY = "0123456789abcdef" * 2
_INVALID = {"status": "invalid event", "message": "Event object is invalid", "errors": ["Bad key"]}


class PagerDuty:
    """Events API v2. An open incident absorbs triggers that have its key, and wakes nobody."""

    def __init__(self):
        self.open = {}
        self.pages = []

    def __call__(self, request):
        event = request.json
        if len(request.body) > 512_000 or not self._is_valid(event):
            return Reply(400, json.dumps(_INVALID))
        key = event["dedup_key"]
        if event["event_action"] == "resolve":
            self.open.pop(key, None)
        elif key not in self.open:
            self.open[key] = event
            self.pages.append(event)
        return Reply(202, '{"status": "success"}')

    def _is_valid(self, event):
        if event["routing_key"] != ROUTING_KEY or not 0 < len(event["dedup_key"]) <= 255:
            return False
        if event["event_action"] == "resolve":
            return True
        payload = event["payload"]
        return (
            event["event_action"] == "trigger"
            and 0 < len(payload["summary"]) <= 1024
            and payload["source"]
            and payload["severity"] in ("critical", "error", "warning", "info")
            and all(link["href"].startswith("http") for link in event["links"])
        )


class Slack:
    """An incoming webhook: a message a second, 50 blocks, 3,000 characters a section."""

    def __init__(self):
        self.last = float("-inf")

    def __call__(self, request):
        if time.monotonic() - self.last < 1:
            return Reply(429, "rate_limited", {"Retry-After": "1"})
        blocks = request.json["blocks"]
        texts = [block["text"]["text"] for block in blocks if block["type"] == "section"]
        if len(blocks) > 50 or not all(0 < len(text) <= 3000 for text in texts):
            return Reply(400, "invalid_blocks")
        self.last = time.monotonic()
        return Reply()


def teams(request):
    """A Workflows webhook: Adaptive Cards only, in at most 28 KB."""
    if len(request.body) > 28_000:
        return Reply(413)
    (attachment,) = request.json["attachments"]
    is_card = attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    links = [action["url"] for action in attachment["content"]["actions"]]
    return Reply(202 if is_card and all(re.match("https?://", url) for url in links) else 400)
