"""Working in the page: a click does what was aimed at, and what the page says is true."""

import re
import signal
import time

import pytest
from harness import until
from selenium.webdriver import ActionChains, Keys
from support import NOBODY, Gate, daemon_only, fill, mount_small_disk, needs_root, only_plain

pytestmark = only_plain
in_the_page = daemon_only("it is about the page itself")
FOLLOWS = 4  # of compareDocumentPosition


def top_of(page, element):
    return page.execute_script("return Math.round(arguments[0].getBoundingClientRect().top)", element)


@in_the_page
def test_a_double_click_acts_once_and_nothing_moves_under_the_pointer(jobd, page):
    jobd.call("pool.set", pool="other", settings={"size": 1})
    first, second = (jobd.submit("true", pool="other", delay=600) for _ in range(2))
    pause = page.button("Pause pool other")
    place = top_of(page, pause)
    ActionChains(page).double_click(pause).perform()
    jobd.call("pool.pause"), jobd.submit("true")
    page.shows("(?s)default is paused.*other is paused", "#concerns")
    assert top_of(page, pause) == place and jobd.call("stats", pool="other")["paused"]

    page.go("jobs?state=waiting")
    page.shows("Tick all")
    cancel = page.button(f"Cancel job {second}")
    ActionChains(page).move_to_element(cancel).perform()
    third = jobd.submit("true", delay=600)
    page.find("tbody[data-is-behind]")
    ActionChains(page).double_click().perform()
    page.find("tr.left")
    ActionChains(page).click().perform()
    page.refreshes()
    assert jobd.states(first, second, third) == ["waiting", "cancelled", "waiting"]
    ActionChains(page).move_to_element(page.find("h1")).perform()
    page.button(f"Cancel job {third}")


@in_the_page
def test_cancel_does_not_become_retry_when_its_job_ends_under_the_pointer(jobd, page):
    gate = Gate(jobd)
    job = jobd.submit(gate.command)
    page.go("jobs")
    page.shows("running", "#jobs")
    ActionChains(page).double_click(page.button(f"Cancel job {job}")).perform()
    page.shows("Job 1 is running", "#question")
    page.click("No")
    ActionChains(page).move_to_element(page.button(f"Cancel job {job}")).perform()
    gate.open()
    page.shows("succeeded", "#jobs")
    ActionChains(page).click().perform()
    page.refreshes()
    assert [jobd.get(job)[field] for field in ("state", "attempt")] == ["succeeded", 1]


@in_the_page
def test_a_question_stays_the_one_that_was_asked_and_names_its_jobs(jobd, page):
    jobd.call("pool.pause")
    for name in "ab":
        jobd.call("batch", batch=name, jobs=[{"command": "true"}] * 2)
    page.click("Batches")
    buttons = [page.button(f"Cancel the rest of batch {name}") for name in "ab"]
    page.execute_script("arguments[0].forEach(button => button.click())", buttons)  # as over a slow link
    question = until(lambda: page.text("#confirm[open] #question"))
    page.refreshes()
    assert page.text("#question") == question
    page.click("Yes")
    page.shows("2 jobs cancelled", "#notice")
    first, last = jobd.ids(state="cancelled")
    assert question == f"Cancel 2 jobs?\nJobs {first}–{last} · batch {jobd.get(first)['batch']} · of any user"


@in_the_page
def test_stopping_asks_first_and_the_answer_is_the_daemons(jobd, page):
    gate = Gate(jobd)
    ending = jobd.submit(gate.command, name="the long one")
    stubborn = jobd.submit("trap '' TERM; echo ready; sleep 600", killGrace=60)
    jobd.call("logs", id=stubborn, wait=True)
    page.shows("trap", "#running")
    page.click(f"Cancel job {ending}")
    page.shows("(?s)Job 1 is running.*the long one", "#question")
    gate.open()
    jobd.wait(ending)
    page.click("Yes")
    page.shows("was not cancelled: it had already ended as succeeded", "#notice")
    page.click(f"Cancel job {stubborn}")
    page.click("Yes")
    page.shows("Job 2 is being stopped", "#notice")
    jobd.call("signal", id=stubborn, signal=9)


@in_the_page
def test_updates_leave_typing_selection_focus_and_scrolling(jobd, page):
    gate = Gate(jobd)
    jobd.call("wait", ids=jobd.batch(["true"] * 45))
    job = jobd.submit(f"echo keep this; {gate.command}; echo more; sleep 600")
    page.go("jobs")
    page.find("[name=name]").send_keys("n", Keys.TAB, "ab")
    page.shows("No job matches")
    ActionChains(page).send_keys("c").perform()
    assert page.find("[name=batch]").get_attribute("value") == "abc"

    page.click("Jobs")
    page.click(3)
    page.shows("Job 3")
    page.back()
    page.shows("Tick all")
    until(lambda: page.execute_script("return scrollY") > 500)

    page.go(f"job?id={job}")
    page.shows("keep this", "#stdout")
    page.execute_script("const text = stdout.firstChild.firstChild; getSelection().setBaseAndExtent(text, 0, text, 4)")
    gate.open()
    page.shows("more", "#stdout")
    assert page.execute_script("return String(getSelection())") == "keep"

    page.go("overview")
    page.find("#running a").send_keys(Keys.TAB)
    jobd.call("cancel", id=job)
    page.find("#running tr.left")
    assert page.switch_to.active_element.get_attribute("aria-label") == f"Cancel job {job}"


@in_the_page
def test_tab_gets_past_jobs_that_come_and_go_and_live_output_keeps_its_scrolling(jobd, page):
    job = jobd.submit("seq 500; while sleep 0.1; do echo more; done")
    jobd.batch(["sleep 0.2"] * 500)
    page.find("#running a").send_keys(Keys.TAB)
    for _ in range(8):  # the links and buttons of two jobs
        if not page.execute_script("return document.activeElement.closest('#running')"):
            break
        ActionChains(page).send_keys(Keys.TAB).perform()
    assert page.execute_script("return running.compareDocumentPosition(document.activeElement)") == FOLLOWS

    page.go(f"job?id={job}")
    page.shows("more", "#stdout")
    length = page.execute_script("stdout.scrollTop = 100; return stdout.textContent.length")
    until(lambda: len(page.text("#stdout")) > length)
    assert page.execute_script("return stdout.scrollTop") == 100


@in_the_page
def test_resize_sends_only_the_change_and_keeps_the_input(jobd, page):
    jobd.call("pool.set", pool="p", settings={"corePoolSize": 2, "maximumPoolSize": 4})
    page.click("Resize pool p")
    jobd.call("pool.set", pool="p", settings={"corePoolSize": 3})
    maximum = page.find("[name=maximumPoolSize]")
    maximum.send_keys(Keys.END, "0", Keys.ENTER)
    page.shows("still runs only 3", "#resize-answer")
    assert jobd.call("stats", pool="p")["maximumPoolSize"] == 40
    jobd.call("pool.delete", pool="p")
    maximum.send_keys("0", Keys.ENTER)
    page.shows("no pool", "#resize-answer")
    assert maximum.get_attribute("value") == "400" and "p" not in jobd.stats()["pools"]


@in_the_page
def test_with_a_hung_daemon_an_act_is_not_sent_and_the_charts_have_a_gap(jobd, page):
    pause = page.button("Pause pool default")
    jobd.process.send_signal(signal.SIGSTOP)
    stopped_at = time.monotonic()
    try:
        pause.click()
        page.shows("it was not sent", "#notice")
        page.shows(r"no answer. This is how things stood at \d\d:\d\d:\d\d \w+", "#trouble")
        until(lambda: time.monotonic() > stopped_at + 4)  # the charts bridge up to three seconds
    finally:
        jobd.process.send_signal(signal.SIGCONT)
    until(lambda: not page.find("#trouble").is_displayed())
    page.refreshes()
    points = page.execute_script("return Chart.getChart('queue').data.datasets[0].data")
    assert re.search("0-+0", "".join("-" if point is None else "0" for point in points))
    assert not jobd.stats()["paused"]


@in_the_page
def test_an_act_that_gets_no_answer_says_whether_it_was_sent(jobd, page):
    page.before_each_request("if (how.body) throw new TypeError()")
    page.click("Pause pool default")
    page.shows("sent but not answered, and may still take effect", "#notice")
    jobd.stop()
    page.click("Pause pool default")
    page.shows("it was not sent", "#notice")


@in_the_page
def test_a_view_that_is_refreshed_less_often_says_how_old_it_is(jobd, page):
    page.before_each_request("if (url.includes('grep')) await pause(300)")
    jobd.submit("sleep 600")
    page.go("queue?grep=absent")
    page.shows(r"As of \d\d:\d\d:\d\d", "#age")
    page.shows("No job matches", "#lineup")
    page.click("Overview")
    until(lambda: not page.text("#age"))


@in_the_page
def test_with_jobctl_web_stopped_old_figures_do_not_stand_as_live(jobd, browser):
    with jobd.spawn_ctl("web") as web:
        try:
            browser.get(web.stdout.readline().decode().strip())
            browser.shows("poolSize")
            web.send_signal(signal.SIGSTOP)
            browser.shows(r"This is how things stood at \d\d:\d\d:\d\d \w+", "#trouble")
            web.send_signal(signal.SIGCONT)
            until(lambda: not browser.find("#trouble").is_displayed())
        finally:
            browser.get("about:blank")
            web.kill()


@in_the_page
def test_concerns_lead_somewhere_and_times_are_whole(jobd, page):
    page.execute_script("const real = Date.now; Date.now = () => real() + 4e10")
    jobd.call("schedule.add", name="yearly", cron="0 0 1 1 *", command="true")
    jobd.call("schedule.add", name="busy", fixedDelay="24.5h", command="sleep 600")
    jobd.call("schedule.run", name="yearly")
    page.refreshes()
    page.shows("nothing is stuck")
    for number in range(8):
        jobd.call("pool.set", pool=f"p{number}", settings={"size": 1})
        jobd.call("pool.pause", pool=f"p{number}")
        jobd.submit("true", pool=f"p{number}", name=f"in p{number}")
    page.click("And 2 more")
    page.shows("Pool p7 is paused")
    page.click("See its jobs")
    page.shows("in p0", "#lineup")
    assert page.title == "(8) Queue · jobd"
    page.click("Schedules")
    page.shows(r"Jan 1, \d{4} 00:00:00 \w+", "#schedules")
    page.shows("1d30m after each", "#schedules")


@in_the_page
def test_the_overview_tells_of_room_misses_and_the_last_failure_and_leads_to_what_is_kept(jobd, page):
    gate = Gate(jobd)
    jobd.submit(f"{gate.command}; false", name="long")
    jobd.wait(jobd.submit("false", name="short"))
    gate.open()
    page.shows("(?s)long.*short", "#failures")
    page.shows(r"Counts are since \d\d:\d\d:\d\d \w+")

    jobd.call("schedule.add", name="failing", cron="@yearly", command="false")
    page.click("Schedules")
    page.click("Run now schedule failing")
    page.click("Overview")
    page.shows("See its output", "#concerns")
    jobd.call("clean")
    page.click("See the schedule")
    page.click("Pause schedule failing")
    page.shows("paused", "#schedules [data-title=Next]")

    jobd.set_pool(size=1, queueCapacity=0)
    jobd.call("schedule.add", name="late", fixedRate="100ms", overlap="skip", command="sleep 600")
    until(lambda: jobd.stats()["activeCount"])
    jobd.call("batch", jobs=[{"command": "true"}] * 50, feed=True)
    page.click("Overview")
    page.shows("(?s)50 waiting for room.*late has missed a firing", "#concerns")


def test_output_has_colours_its_attempt_and_both_halves(jobd, page):
    colours = r"printf '\033[31m<b>red\033[0m\n1%%\r\033[K99%%\n' >&2; [ $JOBD_ATTEMPT = 2 ]"
    job = jobd.wait(jobd.submit(f"seq 20000; {colours}", retries=1, retryDelay=0, outputLimit="10K"))["id"]
    page.go(f"job?id={job}&attempt=1")
    page.shows(r"(?s)stderr of attempt 1: failed.*stdout of attempt 1")
    assert page.text("#stderr") == "<b>red\n99%\n" and page.text("#stderr .ansi-red-fg") == "<b>red"
    page.shows(r"(?s)^1\n2\n.*KiB of output was not kept.*\n20000\n$", "#stdout")


def test_output_goes_on_past_its_limit_while_the_job_runs(jobd, page):
    first, second = Gate(jobd, "first"), Gate(jobd, "second")
    job = jobd.submit(f"seq 20000; {first.command}; echo later; {second.command}; echo end", outputLimit="10K")
    page.go(f"job?id={job}")
    page.shows(r"(?s)^1\n2\n.*KiB not shown while it runs.*\n20000\n$", "#stdout")
    first.open()
    page.shows(r"\n20000\nlater\n$", "#stdout")
    second.open()
    page.shows(r"(?s)^1\n2\n[^P]*KiB of output was not kept[^P]*\n20000\nlater\nend\n$", "#stdout")


@in_the_page
def test_the_page_holds_only_the_end_of_a_flood_of_output(jobd, page):
    flood = "head -c 300000 /dev/zero | tr '\\0' x; echo $n"
    job = jobd.submit(f"for n in $(seq 11); do {flood}; until [ -e seen$n ]; do sleep 0.01; done; done")
    look_now = "dispatchEvent(new Event('hashchange')); return window.stdout?.textContent.slice(-9) ?? ''"
    page.go(f"job?id={job}")
    for number in range(1, 11):
        until(lambda: page.execute_script(look_now).endswith(f"x{number}\n"))
        (jobd.folder / f"seen{number}").touch()
    assert page.execute_script("return stdout.textContent.length") < 9 * 256 * 1024


@in_the_page
def test_earlier_output_can_be_loaded_and_all_of_it_downloaded(jobd, page):
    page.go(f"job?id={jobd.wait(jobd.submit('seq 60000'))['id']}")
    page.find("button.gap").click()
    page.shows("^1\n2\n", "#stdout")
    whole = "".join(f"{number + 1}\n" for number in range(60000))
    assert page.text("#stdout") == whole
    page.execute_script("URL.createObjectURL = blob => (blob.text().then(text => window.saved = text), location.href)")
    page.click("Download stdout")
    assert until(lambda: page.execute_script("return window.saved")) == whole


def test_search_and_acts_on_many_jobs(jobd, page):
    ids = jobd.call("batch", batch={"base64": "/w=="}, jobs=[{"command": "[ $JOBD_ATTEMPT = 2 ]"}] * 62)["ids"]
    jobd.call("wait", ids=ids)
    page.click("Batches")
    page.click("62 failed")
    page.shows("62", "#jobs")
    page.back()
    page.click("Retry failures")
    page.shows("62 jobs retried", "#notice")
    assert jobd.call("wait", ids=ids)["counts"]["succeeded"] == 62

    jobd.call("pool.pause")
    other, wanted = jobd.submit("echo hay"), jobd.submit("echo needle")
    page.go("queue?pool=unknown")
    page.shows("(?s)Filter.* pool unknown")
    page.go("queue?grep=NEED")
    page.shows("needle", "#lineup")
    assert "hay" not in page.text("#lineup")
    page.find("[data-job]").click()
    page.click("First these jobs")
    until(lambda: jobd.get(wanted)["position"] == 1)
    page.go(f"jobs?grep={other}")
    page.shows("hay", "#jobs")
    page.find("[data-job]").click()
    page.click("Pause these jobs")
    until(lambda: jobd.get(other)["paused"])
    jobd.call("resume", id=other)
    page.go("jobs?state=queued")
    page.shows("needle", "#jobs")
    page.find("#scope").send_keys("All")
    page.click("Cancel these jobs")
    page.shows(r"Cancel 2 jobs\?", "#question")
    page.click("Yes")
    until(lambda: jobd.states(other, wanted) == ["cancelled"] * 2)


@in_the_page
def test_the_rest_of_a_batch_is_cancelled_though_one_request_cannot_name_it(jobd, page):
    jobd.call("pool.pause")
    for _ in range(2):
        jobd.call("batch", batch="large", jobs=[{}] * 51000, defaults={"command": "true"})
    page.click("Batches")
    page.shows("not known yet", "#batches")
    page.click("Cancel the rest of batch large")
    page.click("Yes")
    page.shows("102,000 jobs cancelled", "#notice")
    assert not jobd.stats()["queueSize"]


@in_the_page
def test_a_skipped_job_shows_as_such_and_a_retry_says_that_it_is_not_needed(jobd, page):
    parent = jobd.submit("true")
    child = jobd.wait(jobd.submit("true", afterFailure=[parent], paused=True))["id"]
    page.go(f"job?id={parent}")
    page.shows(rf"Awaited by\s+{child}")
    page.go("jobs?state=skipped")
    page.shows(r"2\s+skipped", "#jobs")
    page.find("[data-job]").click()
    page.click("Retry these jobs")
    page.shows("Not so 1 job: needed only after a failure", "#notice")


@in_the_page
def test_acts_in_several_requests_run_no_job_twice_and_go_on_past_jobs_that_have_ended(jobd, page):
    def act_on_all(verb, meanwhile):
        page.find("#scope").send_keys("All")
        page.click(f"{verb} these jobs")
        page.shows(verb, "#confirm[open]")
        meanwhile()
        page.click("Yes")

    jobd.set_pool("other", size=1)
    parent = jobd.submit("[ $JOBD_ATTEMPT = 2 ]", pool="other")
    jobd.call("pool.pause")
    many = jobd.batch(["true"] * 5000)
    child, last = jobd.submit("false", after=[parent], pool="other"), jobd.submit("true")
    jobd.wait(child)
    page.go("jobs?state=queued")
    page.shows(str(last), "#jobs")
    act_on_all("Pause", lambda: jobd.call("cancel", ids=many))
    page.shows("^1 job paused. Not so 5,000 jobs: job 2 has already ended", "#notice")

    page.go("jobs")
    page.shows("skipped", "#jobs")
    # The requests that follow the first retry are held until the child has run.
    page.before_each_request(
        "while (window.holds && !url.includes('metrics')) await pause(10);"
        "window.holds ??= how.body?.includes('retry') || undefined"
    )
    act_on_all("Retry", lambda: None)
    until(lambda: jobd.states(child) == ["failed"])
    page.execute_script("window.holds = false")
    page.shows(r"^5,002 jobs retried\.$", "#notice")
    assert jobd.wait(child)["attempt"] == 1


@in_the_page
def test_cancelling_queued_jobs_spares_those_that_start_during_the_question(jobd, page):
    jobd.call("pool.pause")
    ids = jobd.batch(["sleep 600"] * 3)
    page.go("jobs?state=queued")
    page.shows("sleep 600", "#jobs")
    page.find("#tick-all").click()
    page.click("Cancel these jobs")
    page.shows(r"^Cancel 3 jobs\?\nJobs 1–3$", "#question")
    jobd.call("pool.resume")
    until(lambda: jobd.states(*ids) == ["running", "running", "queued"])
    page.click("Yes")
    page.shows("Not so 2 jobs: started meanwhile", "#notice")
    assert jobd.states(*ids) == ["running", "running", "cancelled"]


@in_the_page
@pytest.mark.parametrize("width", [390, 1280])
def test_long_names_leave_every_button_in_view(jobd, page, width):
    name = "n" * 40
    jobd.call("pool.set", pool=name, settings={"size": 1})
    jobd.call("schedule.add", name=name, cron="0 0 1 1 *", tz="America/Argentina/Buenos_Aires", command="x" * 70)
    jobd.call("batch", batch=name, jobs=[{"command": "sleep 600 #" + "x" * 70, "name": name, "pool": name}] * 2)
    page.set_window_size(width, 800)
    for view in "overview", "queue", "jobs", "batches", "schedules":
        page.go(view)
        page.shows(name, "#" + {"overview": "pools", "queue": "lineup"}.get(view, view))
        overflowing = (
            "return [document.documentElement, ...document.querySelectorAll('.card')]"
            ".filter(each => each.scrollWidth > each.clientWidth).map(each => each.id || each.tagName)"
        )
        until(lambda: page.execute_script(overflowing) == [])  # the charts take their new width a moment later


@needs_root
@daemon_only("a cluster's jobs are not on this disk")
def test_a_full_disk_is_shown(idle, browser):
    mount_small_disk(idle)
    fill(idle.start().state / "filler")
    with idle.web() as url:
        browser.get(url)
        browser.shows("disk is full", "#concerns")
        browser.get("about:blank")


@needs_root
@daemon_only("it configures the daemon's devices")
def test_a_second_user_sees_who_holds_a_gpu_but_not_their_job(idle, browser):
    jobd = idle.start("[daemon]\nsocketGroup = nogroup\n[resources]\ngpus = 2\n[pool default]\nsize = 2\n")
    jobd.submit("sleep 600 # secret", needs={"gpus": 1})
    until(lambda: jobd.get(1)["granted"])
    assert jobd.ctl("submit", "--gpus=1", "sleep 600", **NOBODY).returncode == 0
    with jobd.web(**NOBODY) as url:
        browser.get(url)
        browser.shows(r"(?s)0\s+a job of root.*1\s+job 2 of nobody", "#resources")
        assert "secret" not in browser.text() and "Resize" not in browser.text()
        browser.click("Cancel job 2")
        browser.click("Yes")
        assert jobd.wait(2)["state"] == "cancelled"
        browser.click("Overview")  # so that the pointer and the focus leave the table
        browser.shows("No job of yours is running", "#running")
        browser.get("about:blank")


def test_a_clusters_nodes_can_be_seen_and_drained(cluster, browser):
    a, _ = cluster.add("a"), cluster.add("b", "--label=gpu=a100")
    with a.web() as url:
        browser.get(url)
        browser.shows("b: cpus", "#resources")
        browser.click("Nodes")
        browser.click("Drain node b")
        browser.shows("(?s)drained.*gpu=a100", "#nodes")
        assert a.about("b")["draining"]
        browser.get("about:blank")
