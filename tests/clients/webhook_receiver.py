"""Usage: webhook_receiver.py HOST PORT LOG, with the hook's secret in WEBHOOK_SECRET.

Adds a line to LOG for each event of a delivery that `standardwebhooks` verifies.
"""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from standardwebhooks import Webhook, WebhookVerificationError


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        try:
            message = Webhook(os.environ["WEBHOOK_SECRET"]).verify(
                body, dict(self.headers)
            )
            lines = [f"{event['op']} {event['path']}\n" for event in message["events"]]
        except WebhookVerificationError:
            lines = ["unverified\n"]
        with Path(sys.argv[3]).open("a", encoding="utf-8") as log:
            # A kill may have left half a line.
            log.write("\n" + "".join(lines))
        self.send_response_only(204)
        self.end_headers()


HTTPServer((sys.argv[1], int(sys.argv[2])), Receiver).serve_forever()
