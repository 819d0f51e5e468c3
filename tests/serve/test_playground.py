"""The playground, and other sites' pages, in headless Chromium."""

import re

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
from tests.support.http_client import (
    build_bearer_header,
    get_history_queries,
    post_event,
    read_logged_events,
    read_server_log,
    run_server,
)

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def server(server_directory):
    """A client, with the generated key, of a service that was started without one."""
    with run_server(server_directory, api_key=None) as (_, client):
        client.headers.update(build_bearer_header(read_generated_key(server_directory)))
        yield client


def read_generated_key(server_directory):
    return (server_directory.root / "api_key").read_text().strip()


@pytest.fixture
def page(tab, server, server_directory):
    """The playground, which must raise no error and send no request to another origin."""
    problems = []
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on(
        "console",
        lambda message: (
            message.type == "error"
            and "ERR_CONNECTION_REFUSED" not in message.text
            and problems.append(message.text)
        ),
    )
    tab.on(
        "request",
        lambda request: (
            request.url.startswith(f"{server.base_url}/") or problems.append(request.url)
        ),
    )
    tab.goto(f"{server.base_url}/#credential={read_generated_key(server_directory)}")
    expect(tab.locator("#release")).to_contain_text("Release")
    yield tab
    assert problems == []


@pytest.fixture
def other_origin():
    with run_site() as site:
        yield site.url


def disconnect_service(page):
    page.route("**/v1/**", lambda route: route.abort("connectionrefused"))


def wait_for_events(page, server, is_ready):
    return wait_for_history(page, server, {"user": page.input_value("#user")}, is_ready)


def get_related_texts(page):
    labels = page.locator("#related li bdi")
    expect(labels.first).to_be_visible()
    return labels.all_inner_texts()


def test_logged_link_works_for_one_user_and_omits_api_key(tab, server, server_directory):
    log = read_server_log(server_directory)
    assert read_generated_key(server_directory) not in log
    tab.goto(str(server.base_url))
    expect(tab.get_by_role("alert")).to_contain_text("'api_key' in the output directory")
    tab.goto(re.search(r"playground +(http\S+)", log)[1])
    expect(tab.locator("#release")).to_contain_text("Release")
    assert tab.evaluate("location.href") == f"{server.base_url}/"
    tab.reload()
    submit_search(tab, "apple")
    expect(tab.locator("#related button").first).to_be_visible()
    assert get_history_queries(server, tab.input_value("#user")) == ["apple"]
    tab.click("#new-user")
    expect(tab.get_by_role("alert")).to_contain_text("not valid for that 'user'")
    expect(tab.locator("#key")).to_be_visible()


def test_clicked_and_ignored_suggestions_show_in_memory_until_erased(page, server):
    submit_search(page, "apple")
    clicked_text = get_related_texts(page)[1]
    page.wait_for_timeout(IMPRESSION_MS)
    page.locator("#related li button").nth(1).click()
    memory_slots = page.locator("#memory li")
    expect(memory_slots.filter(has_text="clicked suggestion")).to_contain_text(
        clicked_text, ignore_case=True
    )
    expect(memory_slots.filter(has_text="ignored suggestion").first).to_contain_text("%")
    wait_for_events(page, server, lambda events: len(events) == 2)
    assert get_history_queries(server, page.input_value("#user")) == ["apple", clicked_text]
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#erase")
    expect(page.locator("#memory-caption")).to_have_text("Nothing yet.")
    assert get_history_queries(server, page.input_value("#user")) == []
    submit_search(page, "pear")
    expect(memory_slots).to_have_text([re.compile("pear")])


def test_first_search_is_in_memory_panel(page):
    submit_search(page, "apple")
    expect(page.locator("#memory li")).to_have_text([re.compile("apple *searched")])


def test_ignored_list_stays_in_memory_and_changes_for_same_search(page):
    submit_search(page, "apple")
    ignored_texts = get_related_texts(page)
    page.click("#ignore")
    ignored_slots = page.locator("#memory li").filter(has_text="ignored suggestion")
    expect(ignored_slots).to_have_count(3)
    with page.expect_response("**/v1/attention?q=apple*"):
        submit_search(page, "apple")
    expect(page.locator("#related-status")).to_have_text(re.compile("^Click a|^No related"))
    assert set(page.locator("#related li bdi").all_inner_texts()).isdisjoint(ignored_texts)
    expect(ignored_slots).to_have_count(3)


@pytest.mark.parametrize("selector", ["#related li button", "[role=option]"])
def test_double_click_records_one_click(page, server, selector):
    mock_list(page, "suggest", build_list_response(*(f"pie {index}" for index in range(8))))
    mock_list(page, "complete", build_list_response(*(f"tart {index}" for index in range(8))))
    submit_search(page, "apple")
    get_related_texts(page)
    if selector == "[role=option]":
        page.click("#query")
    target = page.locator(selector).nth(2)
    clicked_text = target.inner_text()
    target.hover(position={"x": 40, "y": 15})
    with page.expect_response("**/v1/suggest?*"):
        page.mouse.down()
        page.mouse.up()
    get_related_texts(page)
    assert page.locator("#related li button:hover").count() == 1
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator("#query")).to_be_focused()
    submit_search(page, "pear")
    events = wait_for_events(page, server, lambda events: events[-1]["query"] == "pear")
    assert [event["query"] for event in events] == ["apple", clicked_text, "pear"]


def test_focus_moves_to_input_after_choosing_suggestion(page):
    submit_search(page, "apple")
    chosen_text = get_related_texts(page)[0]
    page.locator("#related li button").first.press("Enter")
    expect(page.locator("#query")).to_have_value(chosen_text)
    expect(page.locator("#query")).to_be_focused()
    expect(page.locator("#query")).to_have_attribute("aria-expanded", "false")


def test_outage_shows_notice_that_clears_itself(page, server):
    page.fill("#query", "app")
    expect(page.get_by_role("option").first).to_be_visible()
    disconnect_service(page)
    page.fill("#query", "apple")
    expect(page.get_by_role("alert")).to_contain_text("The service is not responding")
    expect(page.get_by_role("option")).to_have_count(0)
    page.press("#query", "Enter")
    page.unroute("**/v1/**")
    expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()
    assert get_related_texts(page)
    assert get_history_queries(server, page.input_value("#user")) == ["apple"]


def test_new_user_during_outage_shows_nothing_of_previous_user(page):
    submit_search(page, "apple")
    get_related_texts(page)
    expect(page.locator("#memory")).to_contain_text("apple")
    disconnect_service(page)
    page.click("#new-user")
    expect(page.get_by_role("alert")).to_contain_text("The service is not responding")
    expect(page.locator("#memory li, #related li")).to_have_count(0)
    expect(page.locator("#query")).to_have_value("")


def test_markup_is_rendered_as_text(page):
    submit_search(page, MARKUP)
    expect(page.get_by_role("alert")).to_contain_text("not stored: markup")
    # The service rejects markup, so the page's escaping is tested with mocked responses.
    slot = {"query": "q", "action": MARKUP, "kind": "typed", "signal": 1, "weight": 1}
    response = build_list_response(MARKUP, correction=f"{MARKUP}!", slots=[slot])
    for route_name in ("suggest", "complete", "attention"):
        mock_list(page, route_name, response)
    submit_search(page, "apple")
    page.click("#query")
    for selector in ("#related ul", "#related p", "[role=listbox]", "#memory"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_api_docs_load_without_other_origins(page, server):
    page.get_by_role("link", name="API").click()
    page.get_by_text("/v1/events").click()
    expect(page.get_by_text('"result_count"').first).to_be_visible()


def test_foreign_page_cannot_use_the_service_without_a_credential(tab, server, other_origin):
    tab.goto(other_origin)
    for script in [
        """url => fetch(`${url}/v1/events`, {method: "POST", mode: "no-cors",
            body: JSON.stringify({events: [{user: "victim", query: "planted"}]})})""",
        "url => { new Image().src = `${url}/v1/complete?user=victim` }",
        "url => { location = `${url}/v1/users/victim` }",
    ]:
        with tab.expect_event("request"):
            tab.evaluate(script, str(server.base_url))
    expect(tab.locator("body")).to_contain_text("Send the API key")
    assert get_history_queries(server, "victim") == []
    metrics = server.get("/metrics").text
    assert 'route="/v1/events",status="401"' in metrics
    assert 'route="/v1/complete",status="401"' in metrics


def test_allowed_origin_and_playground_authenticate_with_token(tab, output_directory, other_origin):
    options = ["--set", f'serve.origins=["{other_origin}"]']
    with run_server(output_directory, *options) as (_, client):
        token = client.post("/v1/tokens", json={"user": "ann"}).json()["token"]
        post_event(client, "pear", "bob")
        script = """([url, headers, user]) => fetch(`${url}/v1/events`, {method: "POST", headers,
            body: JSON.stringify({events: [{user, query: "apple"}]})}).then(r => r.status)"""
        tab.goto(other_origin)
        arguments = [str(client.base_url), build_bearer_header(token)]
        assert [tab.evaluate(script, [*arguments, user]) for user in ("ann", "bob")] == [200, 403]
        assert [line["query"] for line in read_logged_events(output_directory)] == ["pear", "apple"]

        tab.goto(str(client.base_url))
        tab.fill("#key", token)
        tab.fill("#user", "ann")
        tab.press("#user", "Enter")
        expect(tab.locator("#memory")).to_contain_text("apple")
