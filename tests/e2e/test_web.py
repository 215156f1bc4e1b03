"""jobctl web: who is served, and the page in headless Chromium."""

import json
from urllib.parse import quote, urlsplit

import pytest
from harness import fetch, until
from selenium.webdriver import ActionChains, Keys
from support import NOBODY, Gate, daemon_only, needs_root, only_plain


def test_token_host_origin_and_method_are_checked(jobd, url):
    port, path = urlsplit(url).port, urlsplit(url).path
    job = jobd.submit("sleep 600")
    until(lambda: jobd.states(job) == ["running"])
    cancel = json.dumps({"op": "cancel", "id": job})
    assert fetch(port, path).status == fetch(port, path, headers={"Host": "localhost:8080"}).status == 200
    for wrong in "/", "/api", path[:-2] + "x/", "/" + "0" * 32 + "/api":
        assert fetch(port, wrong).status == fetch(port, wrong, "POST", cancel).status == 403
    for name, value in [
        ("Host", "example.org"),
        ("Host", "localhost.example.org"),
        ("Origin", "http://example.org"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
    ]:
        assert fetch(port, path + "api", "POST", cancel, {name: value}).status == 403
    assert fetch(port, path + "api?" + quote(cancel)).status == 403
    assert fetch(port, path + "api", "PUT", cancel).status == 405
    assert fetch(port, path + "api", "POST", "{").status == 400
    for request in {"op": "submit", "command": "true"}, {"op": "pool.set", "settings": {"afterExecute": "true"}}:
        assert fetch(port, path + "api", "POST", json.dumps(request)).status == 403
    assert jobd.ids() == [job] and jobd.states(job) == ["running"]
    assert fetch(port, path + "api", "POST", cancel, {"Origin": f"http://127.0.0.1:{port}"}).status == 200
    assert jobd.wait(job)["state"] == "cancelled"
    with jobd.web() as other:
        assert urlsplit(other).path != path


@only_plain
def test_a_browser_without_the_token_sees_nothing(page, url):
    page.get(f"http://{urlsplit(url).netloc}/")
    assert page.text() == "Open the whole URL that `jobctl web` printed, with its token.\n"


@only_plain
def test_output_arrives_and_the_job_can_be_cancelled_and_retried(jobd, page):
    gate = Gate(jobd)
    job = jobd.submit(f"echo attempt $JOBD_ATTEMPT; {gate.command}; echo later; echo oops >&2; sleep 600")
    page.shows("^1$", "#activeCount")
    assert page.execute_script("return Object.keys(Chart.instances).length") == 3
    page.click(job)
    page.shows("^attempt 1\n$", "#stdout")
    gate.open()
    page.shows("^attempt 1\nlater\n$", "#stdout")
    page.shows("oops", "#stderr")
    page.click("Cancel")
    page.click("Yes")
    assert jobd.wait(job)["state"] == "cancelled"
    page.click("Retry")
    page.shows("attempt 2", "#stdout")
    page.click("1")
    page.shows("attempt 1", "#stdout")


@only_plain
def test_output_that_begins_later_is_followed(jobd, page):
    gate = Gate(jobd)
    page.click(jobd.submit(f"{gate.command}; seq 500"))
    page.shows("Output")
    gate.open()
    page.shows("500", "#stdout")
    assert page.execute_script("return document.getElementById('stdout').scrollTop") > 1000


@needs_root
@only_plain
@daemon_only("a cluster has no crontabs")
def test_pause_hits_the_schedule_of_its_row_where_users_share_a_name(jobd, page):
    jobd.config.write_text("[daemon]\nsocketGroup = nogroup\n")
    jobd.call("reload")
    for user in {}, NOBODY:
        assert jobd.ctl("schedule", "add", "backup", "--cron", "@yearly", "true", **user).returncode == 0
    page.click("Schedules")
    page.click("Pause schedule backup (65534)")
    until(lambda: [each["owner"] for each in jobd.call("schedule.list")["schedules"] if each["paused"]] == ["65534"])


@only_plain
def test_markup_and_escapes_show_as_text(jobd, page):
    text = "<script>document.title=1</script><img src=x onerror=alert(1)>\x1b[2J\u202e"
    shown = r"<script>document.title=1</script><img src=x onerror=alert\(1\)>\\x1b\[2J\\u202e"
    jobs = [{"command": f"echo '{text}'; printf '\\377'; false", "name": text}]
    jobd.wait(jobd.call("batch", jobs=jobs, batch=text)["ids"][0])
    jobd.call("schedule.add", name="n", cron="0 0 1 1 *", command=f"echo '{text}'")
    for view, heading in (
        ("Batches", "newest batches"),
        ("Schedules", "newest first"),
        ("Jobs", "Filter"),
        (1, "stdout"),
    ):
        page.click(view)
        page.shows(f"(?si){heading}.*{shown}")
        assert page.title.endswith(" · jobd") and not page.find_elements("css selector", "body script, img")
    page.shows(shown, "#command")


@only_plain
@daemon_only("a pool's settings are each node's own")
def test_pools_can_be_paused_and_resized_by_keyboard(jobd, page):
    def reach(label):
        for _ in range(20):
            if page.switch_to.active_element.get_attribute("aria-label") == label:
                return ActionChains(page).send_keys(Keys.ENTER).perform()
            ActionChains(page).send_keys(Keys.TAB).perform()
        pytest.fail(f"Tab does not reach {label}")

    reach("Resize pool default")
    ActionChains(page).send_keys(Keys.END, Keys.BACKSPACE, "3", Keys.TAB, "7", Keys.ENTER).perform()
    until(lambda: (jobd.stats()["corePoolSize"], jobd.stats()["maximumPoolSize"]) == (3, 7))
    reach("Pause pool default")
    until(lambda: jobd.stats()["paused"])
    jobd.submit("true")
    page.shows("Pool default is paused: 1 queued")
    reach("Resume pool default")
    page.shows("^1$", "#completedTaskCount")


@only_plain
def test_lists_page_and_filter_and_a_failed_schedule_is_one_click_from_its_output(jobd, page):
    jobs = [{"command": "false" if n == 7 else "true"} for n in range(60)]
    jobd.call("wait", ids=jobd.call("batch", jobs=jobs, batch="sixty")["ids"])
    jobd.call("schedule.add", name="nightly", cron="0 0 1 1 *", command="echo no space left >&2; false")
    jobd.call("schedule.run", name="nightly")
    page.click("See its output")
    page.shows("no space left", "#stderr")
    page.click("Schedules")
    page.shows("nightly.*✗", "tbody")
    page.click("Jobs")
    page.click("Older →")
    page.shows(r"(?s)^\s*11\s.*\n\s*1\s", "tbody")
    page.click("Batches")
    page.shows("60 of 60")
    page.click("1 failed")
    page.shows(r"^\s*8\s+failed", "tbody")
    assert len(page.find_elements("css selector", "tbody tr")) == 1


@only_plain
def test_it_fits_a_phone_and_outlasts_the_daemon(jobd, page):
    jobd.wait(jobd.submit("false " + "long" * 100))
    page.set_window_size(360, 740)
    page.shows("longlong")
    width = page.get_window_size()["width"]  # Firefox makes no window that narrow
    assert width == 360 or (page.name == "firefox" and width <= 500)
    until(
        lambda: page.execute_script(f"return innerWidth == {width} && document.body.parentNode.scrollWidth <= {width}")
    )
    jobd.kill()
    page.shows("does not answer", "#trouble")
    jobd.start()
    until(lambda: not page.find_element("id", "trouble").is_displayed())
