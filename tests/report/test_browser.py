"""The page as headless Chromium shows it. A probe, added to a copy, reports what it finds."""

import base64
import csv
import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from nearkin.cli import main

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

COLUMNS = ["<script>alert(1)</script>", '"><img src=x> $a^$']
TARGET, CLASSES = "</title>{{ 7*7 }} 价格", ["<i>$5 &amp; $6", "_</td><!--" + "w" * 60]
SECTIONS = [
    "verdict",
    "examples",
    "ranking",
    "mistakes",
    "importance",
    "baselines",
    "worst",
    "columns",
    "model",
]
# The page sits in a frame, since a window cannot be as narrow as a phone.
PROBE = """<iframe width="%d" frameborder="0" srcdoc="%s" onload="
  const page = this.contentDocument, all = (query) => [...page.querySelectorAll(query)];
  document.body.textContent = JSON.stringify({
    title: page.title, text: page.body.innerText,
    tags: all('*').map((each) => each.localName),
    sections: all('section').map((each) => each.id),
    images: all('img').map((each) => [each.alt, each.naturalWidth]),
    addresses: all('[src], [href]').map((each) => each.src || each.href),
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    with (folder / "t.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[a, b, CLASSES[int(a > noise)]] for a, b, noise in random.random((80, 3))]
        csv.writer(file).writerows([[*COLUMNS, TARGET], *rows])
    flags = ["--target", TARGET, "--model", "knn", "--report", str(folder / "report.html")]
    assert main(["fit", str(folder / "t.csv"), *flags]) == 0
    return (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_shows_the_users_text_as_text_fits_its_window_and_fetches_nothing(
    report, width, tmp_path
):
    probe = tmp_path / "probe.html"
    probe.write_text("<meta charset=utf-8>" + PROBE % (width, html.escape(report)), "utf-8")
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    # Chromium's sandbox cannot start as root, as in a container.
    flags = ["--headless", "--no-sandbox", "--enable-logging=stderr", f"--user-data-dir={tmp_path}"]
    done = subprocess.run(
        [CHROMIUM, *flags, *quiet, "--dump-dom", probe.as_uri()],
        capture_output=True,
        check=True,
        encoding="utf-8",
        timeout=120,
    )
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout, re.DOTALL)[1]))

    assert seen["title"] == f"Predicting {TARGET}"
    assert all(text in seen["text"] for text in [*COLUMNS, TARGET, *CLASSES])
    assert "script" not in seen["tags"]
    sections = [name for name in seen["sections"] if name not in ("cautions", "")]
    assert sections == SECTIONS
    assert [bool(alt and pixels) for alt, pixels in seen["images"]] == [True] * 6
    assert seen["overflow"] == seen["fetched"] == 0
    assert all(address.startswith("data:") for address in seen["addresses"])
    assert "Content Security Policy" not in done.stderr  # nor was a request tried and blocked

    drawing = ElementTree.fromstring(base64.b64decode(seen["addresses"][-2].partition(",")[2]))
    assert {each.text for each in drawing.iterfind(".//{*}text")} >= {*COLUMNS, CLASSES[0]}
