"""The page, in headless Chromium on a host with no network. KEEP_PAGES names a folder for the screenshots."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest
from doctor import BINARY, Job, slow
from reporting import SAVED, Page, rendered

# The page forbids scripts, so this one looks at it from outside, through a frame.
INSPECTOR = """<body style="margin:0"><iframe src="page.html" style="border:0;width:{width}px;height:1900px"></iframe>
<script>onload = () => {{
  const view = frames[0], page = view.document, all = selector => [...page.querySelectorAll(selector)];
  const style = view.getComputedStyle(page.body), box = element => element.getBoundingClientRect();
  const labels = all('.pairs text[x]');
  document.title = JSON.stringify({{
    headings: all('h2').map(each => each.textContent), paper: style.backgroundColor, ink: style.color,
    overflow: page.documentElement.scrollWidth - view.innerWidth, height: box(page.body).height,
    curves: all('polyline').map(each => box(each).width), cells: all('.pairs rect title').length,
    labels: labels.map(each => each.textContent), label_tops: labels.map(each => box(each).top),
    first_cells: all('tbody').map(each => each.rows[0].cells[0].textContent),
    fetched: view.performance.getEntriesByType('resource').length }});
}}</script>"""


def look(lab, html, name, dark=False, width=1200):
    (lab.folder / "page.html").write_text(html)
    (lab.folder / "inspector.html").write_text(INSPECTOR.format(width=width))
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--hide-scrollbars"]
    flags += [f"--blink-settings=preferredColorScheme={0 if dark else 1}", f"--window-size={width},1900"]
    browser = lab.host("desk").start("chromium", *flags, "--screenshot=page.png", "--dump-dom", "inspector.html")
    assert browser.wait() == 0, browser.err
    if folder := os.environ.get("KEEP_PAGES"):
        shutil.copy(lab.folder / "page.png", f"{folder}/{name}-{'dark' if dark else 'light'}-{width}.png")
    seen = json.loads(unescape(re.search("<title>(.*)</title>", browser.out)[1]))
    assert (seen["fetched"], seen["overflow"]) == (0, 0)
    paper, ink = (sum(map(int, re.findall(r"\d+", seen[key]))) for key in ("paper", "ink"))
    assert (ink - paper if dark else paper - ink) > 500
    return seen


@pytest.mark.parametrize(
    ("command", "dark", "width", "headings", "curves"),
    [
        ("check", False, 1200, ["error[address-family-mismatch] gpu3", "Stages", "Nodes"], 0),
        slow("bench", True, 1200, ["Stages", "Nodes", "Bandwidth between neighbours", "Collectives in Gloo"], 4),
        slow("train", False, 400, ["Stages", "Nodes", "Training resnet8"], 1),
        ("smoke", True, 1200, ["error[slow-node] gpu3", "Nodes to use", "Stages", "How it", "Each node"], 1),
    ],
)
def test_a_page_has_the_verdict_first_and_what_the_run_measured(lab, command, dark, width, headings, curves):
    seen = look(lab, rendered("html", SAVED / f"schema-1/{command}.json"), command, dark, width)
    assert all(map(str.startswith, seen["headings"], headings)), seen["headings"]
    assert len(seen["headings"]) >= len(headings)
    assert len([length for length in seen["curves"] if length > 100]) == curves


def test_128_nodes_with_every_pair(lab):
    made = subprocess.run([f"{os.path.dirname(BINARY)}/tests/large_report"], capture_output=True, check=True)
    (lab.folder / "large.txt").write_bytes(made.stdout)
    seen = look(lab, rendered("html", lab.folder / "large.txt"), "large")
    assert seen["cells"] == 128 * 127
    assert "n77" in seen["labels"]
    assert seen["first_cells"].count("n77") == 2  # of the rates, and of the nodes
    tops = sorted(seen["label_tops"])
    assert min(below - above for above, below in zip(tops, tops[1:], strict=False)) >= 12
    assert seen["height"] < 5000  # the tables scroll by themselves
    assert len(rendered("markdown", lab.folder / "large.txt")) < 20000


def test_a_run_writes_its_own_page(lab):
    Job(lab.cluster(2)).check("--html", lab.folder / "page.html")
    page = Page((lab.folder / "page.html").read_text())
    assert "pass: the ranks can meet" in page.text
    assert "What PyTorch supports" in page.text
