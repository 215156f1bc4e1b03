"""jobctl top in tmux, and jobctl web in Chromium or Firefox."""

import os
import re
import shlex
import shutil
import subprocess

from harness import until
from selenium import webdriver
from selenium.common.exceptions import (
    ElementClickInterceptedException,
    ElementNotInteractableException,
    NoSuchElementException,
    StaleElementReferenceException,
)
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.firefox.service import Service as FirefoxService
from support import IS_ROOT


class Top:
    def __init__(self, daemon):
        self.daemon = daemon

    def tmux(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.daemon.folder / "tmux", *map(str, words)]
        return subprocess.check_output(command, env={**self.daemon.environment, "SHELL": "/bin/sh"}, encoding="utf-8")

    def __enter__(self):
        script = f"jobctl --socket {shlex.quote(str(self.daemon.socket))} top; echo exited with $?; read -r _"
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, script)
        self.shows("poolSize")
        return self

    def __exit__(self, *_):
        print(self.text())
        self.tmux("kill-server")

    def text(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def shows(self, pattern):
        until(lambda: re.search(pattern, self.text()))

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)


class Page:
    def text(self, selector="body"):
        return self.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def shows(self, pattern, selector="body"):
        until(lambda: re.search(pattern, self.text(selector)))

    def click(self, label):
        """A link or a button, by its text or its label."""

        def clicked():
            try:
                path = f"//*[self::a or self::button][@aria-label='{label}' or normalize-space()='{label}']"
                path += "[not(@aria-disabled)]"
                return self.find_element("xpath", path).click() or True
            except (
                ElementClickInterceptedException,
                ElementNotInteractableException,
                NoSuchElementException,
                StaleElementReferenceException,
            ):
                return False

        until(clicked)

    def find(self, selector):
        return until(lambda: self.find_elements("css selector", selector))[0]

    def button(self, label):
        return self.find(f"button[aria-label='{label}']:not([aria-disabled])")

    def go(self, fragment):
        self.execute_script("location.hash = arguments[0]", fragment)

    def before_each_request(self, script):
        """It has the request's `url` and `how`, and may `await pause(milliseconds)`."""
        self.execute_script(
            "const real = window.fetch.bind(window), pause = time => new Promise(go => setTimeout(go, time));"
            f"window.fetch = async (url, how) => {{ {script}; return real(url, how); }}"
        )

    def refreshes(self):
        """Waits until the page has drawn what it has asked for after this call."""
        count = "return performance.getEntriesByType('resource').filter(each => each.name.includes('metrics')).length"
        self.execute_script("performance.clearResourceTimings()")
        until(lambda: self.execute_script(count) >= 2)


class Chromium(Page, webdriver.Chrome):
    def __init__(self, home):
        options = webdriver.ChromeOptions()
        for flag in "headless", "disable-gpu", "disable-component-update", "disable-dev-shm-usage", "no-proxy-server":
            options.add_argument("--" + flag)
        if IS_ROOT:
            options.add_argument("--no-sandbox")
        # The page must work offline.
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        options.add_argument("--window-size=1200,900")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        super().__init__(service=Service("/usr/bin/chromedriver", env=environment), options=options)

    def complaints(self):
        return [entry for entry in self.get_log("browser") if entry["source"] != "network"]


class Firefox(Page, webdriver.Firefox):
    def __init__(self, home):
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        environment = {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        service = FirefoxService(shutil.which("geckodriver"), log_path=os.devnull, env=environment)
        super().__init__(service=service, options=options)

    def complaints(self):
        return []  # its driver does not give the console


def open_browser(home):
    return (Firefox if os.environ.get("TEST_BROWSER") == "firefox" else Chromium)(home)
