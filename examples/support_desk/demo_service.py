"""A demo help desk and CRM for support_desk.yaml. It prints what it is sent, and stores nothing.

Run it with the token that it should ask for: DEMO_TOKEN=... python demo_service.py
"""

import json
import os
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import unquote

PORT = 8765


class DemoService(HTTPServer):
    def __init__(self, port: int, token: str) -> None:
        super().__init__(("127.0.0.1", port), DemoHandler)
        self.token = token
        self.customers: dict[str, dict[str, Any]] = {
            "ana@example.com": {"name": "Ana", "bought": {"lamp": 120, "bulbs": 12.5}},
            "bo@example.com": {"name": "Bo", "bought": {"mug": 18}},
        }
        for customer in self.customers.values():
            customer.update(refundable=sum(customer["bought"].values()), refunded=0)

    def answer(self, method: str, path: list[str], body: Any) -> tuple[int, Any]:
        match method, path:
            case "GET", ["crm", "customers", email] if email in self.customers:
                return 200, self.customers[email]
            case "POST", ["crm", "customers", email, "refunds"] if email in self.customers:
                customer, amount = self.customers[email], body["amount"]
                if amount > customer["refundable"]:
                    return 422, {"error": "That is more than is left to refund."}
                customer["refundable"] = round(customer["refundable"] - amount, 2)
                customer["refunded"] = round(customer["refunded"] + amount, 2)
                self.report(f"Refund to {email}: {amount:.2f}")
            case "POST", ["desk", "tickets", ticket, "replies"]:
                self.report(f"Reply on ticket {ticket}: {body['text']}")
            case "POST", ["desk", "notifications"]:
                self.report(f"Job {body['job_id']}: {body['status']}")
            case _:
                return 404, {"error": "Not found."}
        return 201, {}

    def report(self, line: str) -> None:
        print(line, flush=True)


class DemoHandler(BaseHTTPRequestHandler):
    server: DemoService

    def do_GET(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        path = [unquote(part) for part in self.path.strip("/").split("/")]
        if self.headers["Authorization"] == f"Bearer {self.server.token}":
            status, answer = self.server.answer(self.command, path, body)
        else:
            status, answer = 401, {"error": "The token is not this service's DEMO_TOKEN."}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Leave the terminal to `report`."""


def main(port: int = PORT) -> None:
    if not (token := os.environ.get("DEMO_TOKEN")):
        sys.exit("Set DEMO_TOKEN to any text, and give Cerebrum the same value.")
    try:
        service = DemoService(port, token)
    except OSError as error:
        sys.exit(f"Cannot listen on port {port}: {error.strerror}. Is the demo already running?")
    with service, suppress(KeyboardInterrupt):
        service.report(f"Listening on http://127.0.0.1:{service.server_port}. Ctrl-C stops it.")
        service.serve_forever()


if __name__ == "__main__":
    main()
