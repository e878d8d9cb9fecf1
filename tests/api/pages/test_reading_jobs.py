"""What a person reads on the pages, in a browser, at a phone's width and a desktop's."""

import io
import json
import re
import threading
from datetime import UTC, datetime, timedelta

import pytest
from PIL import Image
from playwright.async_api import expect

from cerebrum.api.pages import files as file_pages
from cerebrum.api.pages import jobs as job_pages
from cerebrum.api.pages.filters import session_url
from tests.support.api import ANSWER
from tests.support.engine import model, unique
from tests.support.pages import Visitor, at_each_width
from tests.support.provider import Answer, Handler, LoopbackServer

NESTED = """
levels:
  - id: orders
    kind: aggregator
    for_each: inputs.orders
    fan_out:
      - id: lines
        kind: aggregator
        for_each: item
        fan_out: [{id: say, prompt: "{{ prompt }} {{ item }}"}]
  - {id: sum_up, prompt: "{{ prompt }} all", system: Be brief.}
"""
ORDER = """
inputs:
  type: object
  properties:
    po: {type: string, title: Order number, pattern: "^PO-[0-9]+$"}
    rush: {type: boolean, title: Rush}
levels: [{id: say}]
"""
STEPS = """
notify: {connection: desk, on: [waiting]}
levels:
  - {id: never, when: "inputs.sizes == []"}
  - {id: dose, kind: set, values: {text: "**5**"}}
  - id: each
    kind: aggregator
    for_each: inputs.sizes
    fan_out:
      - id: check
        kind: set
        values: {size: "{{ item }}"}
        on_fail: continue
        verifiers: [{name: assert, params: {that: "output.size < 2"}}]
      - {id: paid, kind: wait, event: payment, timeout_s: 3600, depends_on: [check]}
"""


class Desk(LoopbackServer):
    def __init__(self):
        super().__init__(_DeskHandler)


class _DeskHandler(Handler):
    def do_POST(self):
        self.read_body()
        self.reply(204, b"")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_nested_items_show_their_own_state_text_and_calls(
    api, engine, ana, page, monkeypatch
):
    prose = "## Sizes\n\n**Box:** 10*20*30 cm, in pkg/__init__.py\n\n1. Pack\n2. Ship\n   - by sea"
    replies = {"a": "**a**  >50 mg", "bad": Answer(status=400), "all": prose}
    marker = engine.script(lambda call: replies.get(call.prompt.split()[-1], "fine"))
    orders = [["a", "bad"], ["c", "d"]]
    job_id = await ana.start(engine.write(NESTED), marker, inputs={"orders": orders})
    await ana.reaches(job_id, "succeeded")

    async for _ in at_each_width(page):
        await page.goto(f"{api.url}/jobs/{job_id}")
        await expect(page.locator("#failures")).to_contain_text("say: 1 of 4 failed")
        await expect(page.locator(".level h3").first).to_have_text("say[0][1]")
        await expect(page.get_by_label("Level say")).to_have_count(4)
        for name in ("orders", "lines[0]"):
            await expect(page.get_by_label(f"Level {name}")).to_contain_text("partly failed")
        await expect(page.get_by_label("Level lines[0]")).to_contain_text("**a**  >50 mg")
        result = page.locator("#result")
        await expect(result.locator(".prose")).to_contain_text("10*20*30 cm, in pkg/__init__.py")
        await result.get_by_text("Plain text").click()
        assert await result.locator("pre").inner_text() == prose
        await expect(result.locator(".prose")).to_be_hidden()
        card = page.get_by_label("Level say[0][1]")
        await card.get_by_text("Model calls").click()
        await expect(card.locator(".message pre")).to_have_text([f"{marker} bad"])
        await expect(card.locator(".call")).to_contain_text("bad_request")
        card = page.get_by_label("Level sum_up")
        await card.get_by_text("Model calls").click()
        await expect(card.locator(".message pre")).to_have_text(
            ["Be brief.", f"{marker} all", prose]
        )
        await expect(card.locator(".call")).to_contain_text(
            re.compile(r"\d+ in, \d+ out\s+Cost\$0")
        )

    monkeypatch.setattr(job_pages, "MAX_EVENTS", 2)
    await page.reload()
    await expect(page.locator("#cut")).to_be_visible()
    await expect(page.locator("#failures")).to_contain_text("say: 1 of 4 failed")


@pytest.mark.slow
async def test_a_fork_keeps_the_limit_and_starts_at_the_failed_level(api, engine, ana, page):
    marker = engine.script("one", "two", Answer(status=400), "three")
    scenario = engine.write("levels: [{id: a}, {id: b}, {id: c}]")
    job_id = await ana.start(scenario, marker, budget={"max_cost_usd": 0.05, "max_tokens": 90000})
    await ana.reaches(job_id, "failed")
    await page.goto(f"{api.url}/jobs/{job_id}")

    async for _ in at_each_width(page):
        await expect(page.get_by_label("Run again from")).to_have_value("c")
        await expect(page.get_by_label("Spending limit")).to_have_value("0.05")
    await button(page, "Fork").click()

    await expect(page.locator("#result")).to_contain_text("three")
    await expect(page.locator("#budget")).to_contain_text("of $0.05")
    fork_id = page.url.rpartition("/")[2]
    assert (await ana.get(f"/v1/jobs/{fork_id}/input"))["budget"]["max_tokens"] == 90000
    await page.locator("#forked-from").click()
    await expect(page.locator("#forks a")).to_have_text([fork_id])


@pytest.mark.slow
async def test_a_diff_is_whole_and_a_written_file_is_downloaded(
    api, engine, ana, page, monkeypatch
):
    names = [f'out b/é "{number}".csv' for number in range(3)] + ["uv.lock"]
    text = "".join(f"line {number} {'x' * 90}\n" for number in range(400))
    writes = [("write_file", {"path": name, "content": text}) for name in names]
    scenario = engine.write("levels: [{id: work, tools: [write_file]}]")
    job_id = await ana.start(
        scenario, engine.script(Answer(calls=writes, output_tokens=10), "done")
    )
    await ana.reaches(job_id, "succeeded")
    monkeypatch.setattr(file_pages, "_INLINE_CHARS", 100_000)

    assert (await ana.get(f"/v1/jobs/{job_id}/diff"))["diff"].count("+line 399 ") == 4
    async for _ in at_each_width(page):
        await page.goto(f"{api.url}/jobs/{job_id}")
        await expect(page.locator(".patch code")).to_have_text(names)
        await expect(page.locator(".diff")).to_have_count(2)
        for name in names[2:]:
            await page.locator(".patch summary", has_text=name).click()
        await expect(page.locator(".diff .added", has_text="+line 399 ")).to_have_count(4)
    async with page.expect_download() as started:
        await page.get_by_label("Download uv.lock").click()
    download = await started.value
    assert (download.suggested_filename, (await download.path()).read_text()) == ("uv.lock", text)


@pytest.mark.slow
async def test_the_budget_names_an_estimate_and_the_limit_that_was_passed(api, engine, ana, page):
    engine.configure([model("acme:small"), model("other:spare")])
    hold, scenario = threading.Event(), engine.write(ANSWER)
    marker = engine.script(Answer("late", hold=hold))
    slow = await ana.start(scenario, marker, budget={"max_duration_s": 2})
    unpaid = await ana.start(scenario, budget={"max_cost_usd": 0.000001})
    wordy = await ana.start(scenario, budget={"max_tokens": 2})
    for job_id in (slow, unpaid, wordy):
        await ana.reaches(job_id, "budget_exceeded")
    hold.set()

    async for _ in at_each_width(page):
        for job_id, words in (
            (unpaid, "Budget exceeded: $0.00 of $0.000001"),
            (wordy, "Token limit reached: 0 of 2 tokens"),
            (slow, "Time limit of 2 s reached · Up to $0.0"),
        ):
            await page.goto(f"{api.url}/jobs/{job_id}")
            await expect(page.locator("#budget")).to_contain_text(words)
            await expect(page.locator("main")).not_to_contain_text("Fallback")
    await page.goto(f"{api.url}/jobs")
    await expect(page.locator("tr", has_text="Up to $").locator("a")).to_have_text([slow])


@pytest.mark.slow
async def test_jobs_are_found_and_spend_is_read_by_date(api, engine, ana, page):
    inner = engine.write(ANSWER)
    outer = engine.write(f"levels: [{{id: part, kind: scenario, scenario: {inner}}}]")
    old = await ana.start(outer, "Refund 100% to Zoë", labels={"team": "a&b"}, compute="frontier")
    new = await ana.start(engine.write(ANSWER), "Refund 1000")
    for job_id in (old, new):
        await ana.reaches(job_id, "succeeded")
    month_end = datetime.now(UTC).replace(day=1, hour=23, minute=59) - timedelta(1)
    engine.sql("UPDATE jobs SET started_at = %s WHERE root_id = %s RETURNING 1", month_end, old)
    sql = "UPDATE calls SET sent_at = %s, micro_usd = %s WHERE starts_with(job_id, %s) RETURNING 1"
    engine.sql(sql, month_end, 12_500_000, old)
    engine.sql(sql, month_end + timedelta(minutes=1), 1_200, new)
    day = f"{month_end:%Y-%m-%d}"
    rows = page.locator("tr[id] td > a")

    await page.goto(f"{api.url}/jobs")
    async for _ in at_each_width(page):
        await expect(rows).to_have_text([new, old])
        await expect(page.locator(f"#job-{old} + .sub-job")).to_contain_text("part")
    for typed in ({"Search": "100% TO"}, {"Label": "team=a&b"}, {"From": day, "To": day}):
        await page.goto(f"{api.url}/jobs")
        for label, text in typed.items():
            await page.get_by_label(label, exact=True).fill(text)
        await button(page, "Find").click()
        await expect(rows).to_have_text([old])
    await page.goto(f"{api.url}/jobs?until={day}&zone=Asia/Tokyo")
    await expect(page.get_by_text("No job matches")).to_be_visible()
    await page.goto(f"{api.url}/jobs?scenario={inner}")
    await page.get_by_role("link", name=old, exact=True).click()
    await expect(page.locator("#request")).to_contain_text(re.compile(r"ana\s*Compute\s*frontier"))
    await page.get_by_text("Model calls").click()
    await expect(page.locator(".call")).to_contain_text("Refund 100% to Zoë")

    await page.goto(f"{api.url}/costs?days=90")
    async for _ in at_each_width(page):
        amounts = page.locator("table").last.locator("td:last-child")
        await expect(amounts).to_have_text(["$0.0012", "$12.5000"])
    await page.get_by_role("link", name=f"{month_end:%B %Y}").click()
    await expect(amounts).to_have_text(["$12.50"])
    await expect(page.locator("#period")).to_contain_text(f"to {month_end:%d %b %Y}")
    await page.get_by_label("From", exact=True).fill("0001-01-01")
    await page.get_by_label("To", exact=True).fill("9999-12-31")
    await button(page, "Show").click()
    await expect(amounts).to_have_count(2)


async def test_the_new_job_form_keeps_its_values_and_files(api, engine, ana, page):
    scenario, broken = engine.write(ORDER), engine.write("levels: [{id: a, promt: x}]")
    nameless = unique("s")
    (engine.scenarios / f"{nameless}.yaml").write_text("levels: [")
    picture = io.BytesIO()
    Image.new("RGB", (800, 600), "teal").save(picture, "PNG")
    contents = {"é <b>.png": picture.getvalue(), "a.csv": b"a,b\n", "unwanted.txt": b"x"}
    await page.goto(f"{api.url}/new?scenario={broken}")
    await expect(page.locator("#scenario-inputs")).to_contain_text("promt")
    await expect(page.locator("option", has_text=nameless)).to_contain_text("cannot run")
    await page.get_by_label("Scenario").select_option(scenario)
    typed = {"Prompt": "Read", "Order number": "12", "Labels": "a=b\nc=d", "Session key": "a/b"}
    for label, text in (typed | {"Spending limit": "lots"}).items():
        await page.get_by_label(label).fill(text)
    await page.get_by_label("Rush").check()
    await page.get_by_label("Files").set_input_files(
        [{"name": name, "mimeType": "", "buffer": data} for name, data in contents.items()]
    )
    await button(page, "Start").click()

    async for _ in at_each_width(page):
        await expect(page.locator(".problems li")).to_have_text(
            [
                "Order number: This is not in the expected format.",
                "Spending limit in USD: A limit is a number above 0.",
            ]
        )
        await expect(page.get_by_label("Order number")).to_have_attribute("aria-invalid", "true")
    await page.get_by_label("unwanted.txt").uncheck()
    await page.get_by_label("Spending limit").fill("")
    await page.get_by_label("Order number").fill("PO-12")
    await button(page, "Start").click()

    await expect(page.locator("#result")).to_be_visible()
    async for _ in at_each_width(page):
        await expect(page.locator(".given li")).to_contain_text(["é <b>.png", "a.csv"])
        await expect(page.locator(".given img")).to_have_js_property("naturalWidth", 320)
        await expect(page.locator("#request .tag")).to_have_text(["a=b", "c=d"])
        await expect(page.locator("#session")).to_have_attribute("href", "/sessions/a%2Fb")
    await page.go_back()
    for label, text in (typed | {"Order number": "PO-12"}).items():
        await expect(page.get_by_label(label)).to_have_value(text)
    await expect(page.get_by_label("Rush")).to_be_checked()
    await expect(page.locator("#chosen-files :checked + span")).to_have_text(["é <b>.png", "a.csv"])


async def test_files_posted_without_the_script_outlast_a_wrong_field(engine, ana, visitor):
    form = {"scenario": engine.write(ANSWER), "project.ref": "main"}
    files = [("files", ("big.bin", b"x" * 9_000_000))]

    stale = await visitor.submit("/new", form | {"csrf_token": "old"}, files=files)
    refused = await visitor.submit("/new", form, files=files)
    file_id = re.search(r'name="file_id" value="(\w+)"', refused.text)[1]
    started = await visitor.submit("/new", form | {"project.ref": "", "file_id": file_id})

    assert (stale.status_code, refused.status_code) == (403, 422)
    assert "Give “Repository” too" in refused.text
    await ana.reaches(started.url.path.rpartition("/")[2], "succeeded")
    assert "big.bin" in (await visitor.get(started.url)).text


@pytest.mark.slow
async def test_a_session_is_a_thread_that_takes_the_next_message(api, engine, ana, page):
    key, scenario = "+47 5%2F/ø?#", engine.write(ORDER)
    marker = engine.script("First <b>reply</b>", "Second reply")
    first = await ana.start(scenario, f"{marker} one", session=key, inputs={"po": "PO-1"})
    await ana.reaches(await ana.start(scenario, "other", session=".."), "succeeded")
    await ana.reaches(first, "succeeded")
    await page.goto(f"{api.url}/jobs/{first}")
    await page.get_by_role("link", name=key).click()

    await page.get_by_label("Next message").fill(f"{marker} two")
    await button(page, "Send").click()

    async for _ in at_each_width(page):
        await expect(page.locator("#thread .said")).to_have_text(
            [f"{marker} one", "First <b>reply</b>", f"{marker} two", "Second reply"]
        )
    second = await page.locator("#thread a").last.inner_text()
    assert (await ana.get(f"/v1/jobs/{second}/input"))["inputs"] == {"po": "PO-1"}
    await page.goto(api.url + session_url(".."))
    await expect(page.locator(".sent")).to_have_text(["other"])
    async with Visitor(api) as stranger:
        for path in (session_url(key), f"/jobs/{first}/calls?card=say", f"/jobs/{first}/diff/a"):
            assert (await stranger.get(path)).url.path == "/signin"
        await stranger.sign_in(await api.user())
        for path in (session_url(key), f"/jobs/{first}/calls?card=say", f"/jobs/{first}/diff/a"):
            assert (await stranger.get(path)).status_code == 404
        assert (await stranger.submit(session_url(key), {"prompt": "hi"})).status_code == 404


@pytest.mark.slow
async def test_a_thread_marks_forks_retries_and_queued_turns(api, engine, ana, page):
    scenario = engine.write(
        "levels: [{id: say}, {id: ask, kind: human_approval}, {id: nap, kind: wait, seconds: 0.01}]"
    )
    marker = engine.script("The reply")

    async def decide(job_id, decision):
        await engine.job(job_id).gates()
        await engine.job(job_id).decide(decision)
        await engine.job(job_id).ended()

    first = await ana.start(scenario, marker, session="s")
    await decide(first, "reject")
    retry = (await ana.post(f"/v1/jobs/{first}/retry")).json()["job_id"]
    await decide(retry, "approve")
    await ana.post(f"/v1/jobs/{retry}/fork", level="ask")
    for _ in range(2):
        await ana.start(scenario, marker, session="s")
    await page.goto(f"{api.url}/sessions/s")

    async for _ in at_each_width(page):
        await expect(page.locator("#thread > li")).to_contain_text(
            [f"Retried as {retry}", f"A retry of {first}", "A fork.", "waiting", "queued"]
        )
    await expect(page.locator("#thread .card .said")).to_have_text(["The reply"])


@pytest.mark.slow
async def test_steps_show_why_they_were_skipped_and_what_they_wait_for(api, engine, ana, page):
    tools = engine.config / "tools.yaml"
    with Desk() as desk:
        tools.write_text(json.dumps({"connections": {"desk": {"url": desk.url}}}))
        try:
            job_id = await ana.start(engine.write(STEPS), inputs={"sizes": [1, 2]})
            await page.goto(f"{api.url}/jobs/{job_id}")
            async for _ in at_each_width(page):
                for name, words in (
                    ("dose", "**5**"),
                    ("never", "Skipped, as inputs.sizes == [] was false"),
                    ("paid[0]", re.compile(r"after check.*waiting.*the event payment until", re.S)),
                    ("paid[1]", "Skipped, as check did not pass"),
                ):
                    await expect(page.get_by_label(f"Level {name}")).to_contain_text(words)
                await expect(page.locator("#request pre")).to_have_text("[1, 2]")
                await expect(page.locator(".outage")).to_contain_text("payment")
                await expect(page.locator(".box.skipped")).to_contain_text("never")
                await expect(page.locator(".dependency")).to_have_text("paid depends on check")
                await expect(page.locator("#notifications")).to_contain_text("delivered")

            await ana.post(f"/v1/jobs/{job_id}/signals", name="payment", data={"sum": 5})

            await expect(page.get_by_label("Level paid[0]")).to_contain_text("The event came")
            await expect(page.locator("#sent-events")).to_contain_text("payment")
            await expect(page.locator("#result")).to_be_visible()
        finally:
            tools.unlink()
