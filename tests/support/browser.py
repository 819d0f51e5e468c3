"""A site that embeds the search box, and helpers for tests in Chromium."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

MARKUP = "<img src=x onerror=alert(1)>"
IMPRESSION_MS = 600
"""Long enough for a visible suggestion to count as seen."""

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Shop</title>
<form action="/search" style="overflow: hidden">
  <input name="q" type="search"> <button>Go</button> <input name="after" hidden disabled>
</form>
<div id="related"></div>
<a id="result" href="/product" onclick="window.fmnSearchBox?.reportClick(
  {{id: 'sku-2', title: 'Second'}}, [{{id: 'sku-1', title: 'First'}}])">Second</a>
<script async src="{service_url}/searchbox.js" data-token-url="/token" data-related="#related">
</script>
{extra_html}"""


class SiteServer(ThreadingHTTPServer):
    """Serves one page at every path, and at /token what `service` issues for `visitor_ids`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _SiteHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.service = None
        self.visitor_ids = {}
        self.extra_html = ""
        self.token_overrides = []
        """Response bodies that /token returns first, in order."""


class _SiteHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        if urlsplit(self.path).path != "/token":
            service_url = site.service.base_url if site.service else site.url
            body = _PAGE.format(service_url=service_url, extra_html=site.extra_html)
        elif site.token_overrides:
            body = site.token_overrides.pop(0)
        else:
            body = site.service.post("/v1/tokens", json=site.visitor_ids).text
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def run_site() -> Iterator[SiteServer]:
    """Run a `SiteServer` on loopback."""
    with SiteServer() as site:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        yield site
        site.shutdown()


def submit_search(page, query):
    """Type `query` into the search box of `page`, and press Enter."""
    combobox = page.get_by_role("combobox")
    combobox.fill(query)
    combobox.press("Enter")


def build_list_response(*texts, **fields):
    """Return a list response that has the suggestions `texts`, and further `fields`."""
    suggestions = [{"text": text, "source": "mock", "highlights": []} for text in texts]
    return {"request_id": "mock", "correction": None, "suggestions": suggestions, **fields}


def mock_list(page, route_name, response):
    """Answer the requests of `page` to the route `route_name` with `response`."""
    page.route(f"**/v1/{route_name}?*", lambda route: route.fulfill(json=response))


def wait_for_history(page, service, ids, is_ready):
    """Return the stored events of `ids` once `is_ready(events)`, while `page` keeps running."""
    for _ in range(300):
        if is_ready(events := service.get("/v1/users", params=ids).json()["events"]):
            return events
        page.wait_for_timeout(50)
    raise AssertionError(f"The history of {ids} never reached the expected state: {events}")
