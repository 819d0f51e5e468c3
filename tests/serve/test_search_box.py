"""The search box on a site of another origin, in headless Chromium."""

import json
import re
import time
import uuid
from datetime import datetime
from functools import partial

import jwt
import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    IMPRESSION_MS,
    MARKUP,
    build_list_response,
    mock_list,
    run_site,
    submit_search,
    wait_for_history,
)
from tests.support.http_client import API_KEY, run_server

pytestmark = pytest.mark.integration
SINGLE_PAGE_SCRIPT = "<script>addEventListener('submit', event => event.preventDefault())</script>"
PHONE = {"viewport": {"width": 360, "height": 300}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def shared_site(server_directory):
    with (
        run_site() as site,
        run_server(
            server_directory,
            "--set",
            f'serve.origins=["{site.url}"]',
            "--set",
            'suggest.extra_scopes=["uk", "us"]',
        ) as (_, site.service),
    ):
        yield site


@pytest.fixture
def site(shared_site):
    shared_site.visitor_ids = {"anonymous_id": f"访客-{uuid.uuid4().hex}"}
    shared_site.extra_html, shared_site.token_overrides = "", []
    return shared_site


@pytest.fixture
def page(tab):
    """A page that must raise no error."""
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    assert errors == []


@pytest.fixture
def wait_for_events(page, site):
    return partial(wait_for_history, page, site.service, site.visitor_ids)


def open_page(page, site, path="/", extra_html=""):
    """Load `path` from `site`, and return its combobox."""
    site.extra_html = extra_html
    page.goto(site.url + path)
    page.wait_for_function("window.fmnSearchBox")
    return page.get_by_role("combobox")


def list_clicks(shown):
    return [(item["text"], item["clicked"]) for item in shown]


def list_queries(events):
    return [event["query"] for event in events]


def test_page_loads_report_completion_related_search_and_result(page, site, wait_for_events):
    combobox = open_page(page, site)
    with page.expect_response("**/v1/complete?prefix=app&*") as response:
        combobox.fill("app")
    completion_response = response.value.json()
    completions = [item["text"] for item in completion_response["suggestions"]]
    expect(page.get_by_role("option").first.locator("mark")).to_have_text("app", ignore_case=True)
    page.wait_for_timeout(IMPRESSION_MS)
    page.get_by_role("option").first.click()
    buttons = page.locator("#related li button")
    expect(buttons.first).to_be_visible()
    related = buttons.all_inner_texts()
    page.wait_for_timeout(IMPRESSION_MS)
    with page.expect_navigation():
        buttons.first.click()
    page.wait_for_function("window.fmnSearchBox")
    page.click("#result")

    first, second = wait_for_events(lambda events: events and events[-1]["results"])
    assert (first["query"], second["query"]) == (completions[0], related[0])
    assert first["completions"]["prefix"] == "app"
    assert first["completions"]["request_id"] == completion_response["request_id"]
    assert list_clicks(first["completions"]["shown"]) == [
        (text, text == completions[0]) for text in completions
    ]
    assert list_clicks(first["suggestions"]) == [(text, text == related[0]) for text in related]
    assert second["completions"] is None
    assert [(result["id"], result["clicked"]) for result in second["results"]] == [
        ("sku-1", False),
        ("sku-2", True),
    ]


def test_reload_pagination_and_back_are_not_new_searches(page, site, wait_for_events):
    for path in ("/search?q=apple", "/search?q=apple&page=2", "/search?q=pear"):
        open_page(page, site, path)
    page.reload()
    page.go_back()
    page.wait_for_function("window.fmnSearchBox")
    page.click("#result")
    events = wait_for_events(lambda events: len(events) > 1 and events[0]["results"])
    assert list_queries(events) == ["apple", "pear"]


def test_typing_a_visible_query_counts_as_taking_it(page, site, wait_for_events):
    mock_list(page, "suggest", build_list_response("banana", "Mango-Juice"))
    mock_list(page, "complete", build_list_response("mango juice", "mango tree"))
    combobox = open_page(page, site, "/?q=apple", SINGLE_PAGE_SCRIPT)
    expect(page.locator("#related li")).to_have_count(2)
    page.wait_for_timeout(IMPRESSION_MS)
    combobox.fill("mango juice")
    expect(page.get_by_role("option")).to_have_count(2)
    page.wait_for_timeout(IMPRESSION_MS)
    combobox.press("Enter")
    first, second = wait_for_events(lambda events: len(events) == 2 and events[0]["suggestions"])
    assert list_clicks(first["suggestions"]) == [("banana", False), ("Mango-Juice", True)]
    assert list_clicks(second["completions"]["shown"]) == [
        ("mango juice", True),
        ("mango tree", False),
    ]
    assert second["suggestions"] == []


@pytest.mark.parametrize(
    "style",
    [
        "li:last-child { margin-top: 200vh }",
        "li:last-child { visibility: hidden }",
        "li:last-child { position: relative }"
        " li:last-child::after { content: ''; position: absolute; inset: 0; background: red }",
    ],
    ids=["offscreen", "hidden", "covered"],
)
def test_invisible_suggestion_is_not_reported(page, site, wait_for_events, style):
    mock_list(page, "suggest", build_list_response("banana", "mango"))
    open_page(page, site, "/?q=apple", f"<style>ul {{ align-items: start }} {style}</style>")
    expect(page.locator("#related li")).to_have_count(2)
    page.wait_for_timeout(IMPRESSION_MS)
    page.unroute_all()  # Playwright drops intercepted requests of a page that unloads.
    page.goto(site.url)
    [event] = wait_for_events(lambda events: events[0]["suggestions"])
    assert list_clicks(event["suggestions"]) == [("banana", False)]


def test_completions_of_deleted_text_are_not_reported(page, site, wait_for_events):
    combobox = open_page(page, site, extra_html=SINGLE_PAGE_SCRIPT)
    combobox.fill("app")
    expect(page.get_by_role("option").first).to_contain_text("app", ignore_case=True)
    page.wait_for_timeout(IMPRESSION_MS)
    mock_list(page, "complete", build_list_response())
    submit_search(page, "zanzibar")
    [event] = wait_for_events(bool)
    assert event["completions"] is None


def test_keyboard_follows_combobox_pattern(page, site):
    mock_list(page, "complete", build_list_response("apple", "apricot"))
    combobox, options = open_page(page, site), page.get_by_role("option")
    expect(combobox).to_have_accessible_name("Search")
    expect(combobox).to_have_attribute("aria-autocomplete", "list")
    combobox.fill("ap")
    listbox = page.get_by_role("listbox", name="Suggestions")
    expect(combobox).to_have_attribute("aria-controls", listbox.get_attribute("id"))
    for key, expected_value, is_expanded, selected_index in [
        ("ArrowDown", "apple", True, 0),
        ("ArrowDown", "apricot", True, 1),
        ("ArrowDown", "ap", True, None),
        ("ArrowUp", "apricot", True, 1),
        ("Escape", "ap", False, None),
        ("Alt+ArrowDown", "ap", True, None),
        ("Alt+ArrowUp", "ap", False, None),
        ("ArrowUp", "apricot", True, 1),
        ("ArrowLeft", "apricot", True, None),
        ("Escape", "apricot", False, None),
        ("ArrowDown", "apple", True, 0),
    ]:
        page.keyboard.press(key)
        expect(combobox).to_have_attribute("aria-expanded", json.dumps(is_expanded))
        expect(combobox).to_have_value(expected_value)
        expect(combobox).to_be_focused()
        expected_ids = (
            [] if selected_index is None else [options.nth(selected_index).get_attribute("id")]
        )
        selected_options = page.get_by_role("option", selected=True).all()
        assert [option.get_attribute("id") for option in selected_options] == expected_ids
        assert [combobox.get_attribute("aria-activedescendant")] == (expected_ids or [None])
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Go")).to_be_focused()
    expect(options).to_have_count(0)
    for key in ("Shift+Tab", "ArrowUp"):
        page.keyboard.press(key)
    expect(combobox).to_have_value("apricot")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{site.url}/search?q=apricot")


def test_pinyin_composition_shows_completions_and_keeps_its_keys(page, site, wait_for_events):
    combobox = open_page(page, site, extra_html=SINGLE_PAGE_SCRIPT)
    combobox.focus()
    composition = {"text": "ping'g", "selectionStart": 6, "selectionEnd": 6}
    with page.expect_response("**/v1/complete?prefix=ping*"):
        page.context.new_cdp_session(page).send("Input.imeSetComposition", composition)
    option = page.get_by_role("option").first
    expect(option.locator("mark")).to_have_text("苹果")
    chosen_text = option.inner_text()
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(combobox).to_have_value("ping'g")
    option.click()
    expect(combobox).to_have_value(chosen_text)
    assert list_queries(wait_for_events(bool)) == [chosen_text]
    expect(combobox).to_have_attribute("aria-expanded", "false")


def test_highlights_count_code_points_and_corrections_are_searchable(page, site):
    suggestion = {"text": "🍎𠮷 apple pie", "highlights": [[1, 2], [3, 8]]}
    response = build_list_response(suggestions=[suggestion], correction="apple")
    for route_name in ("complete", "suggest"):
        mock_list(page, route_name, response)
    open_page(page, site, "/?q=aple").fill("aple")
    expect(page.get_by_role("option")).to_have_text(["Did you mean apple", suggestion["text"]])
    expect(page.get_by_role("listbox").locator("mark")).to_have_text(["𠮷", "apple"])
    page.keyboard.press("Escape")
    page.locator("#related p").get_by_role("button", name="apple").click()
    expect(page).to_have_url(f"{site.url}/search?q=apple")


@pytest.mark.parametrize(
    ("route_name", "selector"), [("complete", "[role=option]"), ("suggest", "#related li")]
)
def test_stale_response_does_not_replace_newer_one(page, site, route_name, selector):
    # Without its signal, a request completes as one does whose abort comes too late.
    script = "<script>AbortSignal.any = () => undefined</script>"
    combobox = open_page(page, site, extra_html=SINGLE_PAGE_SCRIPT + script)
    routes = {}
    page.route(
        re.compile(rf"/v1/{route_name}\?\w+=(old|new)"),
        lambda route: routes.update({re.search("=(old|new)", route.request.url)[1]: route}),
    )
    for query in ("old", "new"):
        combobox.fill(query)
        if route_name == "suggest":
            combobox.press("Enter")
        while query not in routes:
            page.wait_for_timeout(20)
    for query in ("new", "old"):
        with page.expect_request_finished(lambda request, query=query: f"={query}" in request.url):
            routes[query].fulfill(json=build_list_response(f"{query} list"))
    page.wait_for_timeout(100)
    expect(page.locator(selector)).to_have_text(["new list"])


def test_rejected_token_is_refreshed(page, site, wait_for_events):
    token = jwt.encode(
        {**site.visitor_ids, "exp": time.time() - 1}, jwt.Key.from_secret(API_KEY, "HS256"), "HS256"
    )
    site.token_overrides = [json.dumps({"token": token})]
    open_page(page, site, "/?q=apple")
    assert list_queries(wait_for_events(bool)) == ["apple"]
    assert site.token_overrides == []


def test_expiring_token_is_refreshed_before_use(page, site):
    combobox = open_page(page, site)
    with page.expect_response("**/v1/complete?*"):
        combobox.focus()
    page.clock.set_system_time(time.time() + 890)
    with page.expect_request("**/token"):
        combobox.fill("app")


@pytest.mark.parametrize("skew_seconds", [-7200, 7200])
def test_wrong_browser_clock_does_not_shift_events(page, site, wait_for_events, skew_seconds):
    page.clock.set_system_time(time.time() + skew_seconds)
    open_page(page, site, "/?q=apple")
    [event] = wait_for_events(bool)
    assert datetime.fromisoformat(event["time"]).timestamp() == pytest.approx(time.time(), abs=60)


@pytest.mark.parametrize("failing_urls", ["**/searchbox.js", "**/v1/**", "**/token"])
def test_form_works_during_outage(page, site, failing_urls):
    page.route(failing_urls, lambda route: route.abort("connectionrefused"))
    page.goto(site.url)
    page.fill("[name=q]", "apple")
    page.press("[name=q]", "Enter")
    expect(page).to_have_url(f"{site.url}/search?q=apple")
    page.click("#result")
    expect(page).to_have_url(f"{site.url}/product")


@pytest.mark.parametrize("is_same_visitor", [True, False])
def test_next_page_resends_failed_report_for_same_visitor_only(page, site, is_same_visitor):
    page.route("**/v1/events", lambda route: route.fulfill(status=503))
    with page.expect_response("**/v1/events"):
        open_page(page, site, "/?q=apple")
    page.goto("about:blank")
    page.unroute_all()
    if not is_same_visitor:
        site.visitor_ids = {"user": uuid.uuid4().hex}
    expected = ["apple", "pear"] if is_same_visitor else ["pear"]
    with page.expect_response("**/v1/suggest?q=pear*"):
        open_page(page, site, "/?q=pear")
    events = site.service.get("/v1/users", params=site.visitor_ids).json()["events"]
    assert list_queries(events) == expected


def test_single_page_site_replaces_form_and_blocks_storage(page, site, wait_for_events):
    script = """<script>Object.defineProperty(window, "sessionStorage", {
        get() { throw new Error("blocked") } })</script>"""
    open_page(page, site, extra_html=SINGLE_PAGE_SCRIPT + script)
    page.evaluate("document.forms[0].outerHTML = '<form><input name=q></form>'")
    page.focus("input")
    submit_search(page, "apple")
    expect(page.locator("#related li").first).to_be_visible()
    page.evaluate("fmnSearchBox.showSearch('Apple', {resultCount: 0})")
    page.evaluate("fmnSearchBox.showSearch('pear')")
    events = wait_for_events(lambda events: len(events) > 1)
    assert [(event["query"], event["result_count"]) for event in events] == [
        ("apple", 0),
        ("pear", None),
    ]


@pytest.mark.parametrize("tab", [PHONE], indirect=True)
def test_phone_popup_fits_screen_and_reports_only_visible_rows(page, site, wait_for_events):
    texts = [f"apple {index}" for index in range(8)]
    mock_list(page, "complete", build_list_response(*texts, "apple" * 30))
    open_page(page, site, extra_html=SINGLE_PAGE_SCRIPT).tap()
    option = page.get_by_role("option").first
    assert option.bounding_box()["height"] >= 44
    expect(page.get_by_role("listbox")).to_be_in_viewport(ratio=1)
    page.wait_for_timeout(IMPRESSION_MS)
    option.tap()
    [event] = wait_for_events(bool)
    shown_texts = [item["text"] for item in event["completions"]["shown"]]
    assert shown_texts in (texts[:5], texts[:6])


def test_scope_goes_with_lists_and_events_and_a_new_scope_is_a_new_search(
    page, site, wait_for_events
):
    combobox = open_page(page, site, extra_html=SINGLE_PAGE_SCRIPT)
    page.evaluate("fmnSearchBox.configure({scope: 'uk'})")
    with page.expect_response("**/v1/complete?prefix=app&*scope=uk*") as response:
        combobox.fill("app")
    assert response.value.json()["suggestions"] == []
    with page.expect_response("**/v1/suggest?*scope=uk*"):
        combobox.press("Enter")
    page.evaluate("fmnSearchBox.configure({scope: 'us'}); fmnSearchBox.showSearch('app')")
    page.evaluate("fmnSearchBox.reportClick({id: 'sku-1', category: 'Phones'})")
    first, second = wait_for_events(lambda events: len(events) > 1 and events[-1]["results"])
    assert (first["scope"], first["results"], second["scope"]) == ("uk", [], "us")
    assert second["results"][0]["category"] == "Phones"


def test_completion_names_its_category_as_text_only_if_enabled(page, site):
    response = build_list_response("tent")
    response["suggestions"][0]["category"] = MARKUP
    mock_list(page, "complete", response)
    combobox = open_page(page, site, extra_html=SINGLE_PAGE_SCRIPT)
    combobox.fill("t")
    expect(page.get_by_role("option")).to_have_text("tent")
    page.evaluate("fmnSearchBox.configure({showCategories: ''})")
    combobox.fill("te")
    expect(page.get_by_role("option")).to_have_text(f"tent in {MARKUP}")
    page.get_by_role("option").click()
    expect(combobox).to_have_value("tent")
