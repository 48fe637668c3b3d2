"""Saved reports: opening them, and the formats that they are rendered in."""

import copy
import gzip
import json
import os
import shlex
from xml.etree import ElementTree

import pytest
from doctor import BINARY, Doctor, Job, agreed
from explaining import explain_text
from faults import advertise_ipv6
from markdown_it import MarkdownIt
from reporting import FORMATS, SAVED, Page, refusal, rendered, report, run, schema, scraped

RELEASED = sorted(SAVED.glob("*/*.json"))
CHECK, SMOKE, BENCH = (SAVED / f"schema-1/{name}.json" for name in ("check", "smoke", "bench"))


def holds(now, then):
    """Whether every value of `then` is still there."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then) if isinstance(then, float) else then)


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_released_report_opens_whole(file):
    saved = json.loads(file.read_text())
    schema().validate(saved)
    assert holds(report(file), saved)
    for form in ("html", "markdown", "junit"):
        assert saved["summary"].split(";")[0][:20] in rendered(form, file)


def test_a_released_baseline_is_still_taken(lab):
    Doctor(
        lab.host("laptop"), "--baseline", SAVED / "schema-1/baseline.json", "--only", "check", command="smoke"
    ).report()


def test_the_schema_refuses_what_a_script_could_not_read():
    saved = json.loads(CHECK.read_text())
    for damage in (lambda r: r.pop("nodes"), lambda r: r.update(verdict="ok"), lambda r: r["findings"][0].pop("fix")):
        damaged = copy.deepcopy(saved)
        damage(damaged)
        assert not schema().is_valid(damaged)


def test_the_text_is_what_the_run_printed(lab):
    hosts = lab.cluster(3)
    advertise_ipv6(hosts[2])
    doctors = Job(hosts).start()
    agreed(doctors)
    done = run(doctors[0].file)
    assert (done.returncode, done.stdout.decode()) == (1, doctors[0].process.out)


def test_a_sweeps_table_is_shown_again():
    rows = [line for line in run(BENCH).stdout.decode().splitlines() if " float " in line and line[0] != "#"]
    assert len(rows) >= len(json.loads(BENCH.read_text())["bench"]["rows"])


def test_the_saved_verdict_stands_whatever_the_rules_say_now():
    saved = json.loads(CHECK.read_text())
    saved["findings"][0]["summary"] = "As an earlier release put it"
    assert "As an earlier release put it" in report("-", input=json.dumps(saved).encode()).text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_that_went_through_windows(tmp_path, encoding):
    file = tmp_path / "saved.json"
    file.write_bytes(json.dumps(json.loads(CHECK.read_text()), indent=4).replace("\n", "\r\n").encode(encoding))
    assert report(file) == report(CHECK)


def edited(**changes):
    return json.dumps({**json.loads(CHECK.read_text()), **changes}).encode()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: b"", "it is empty"),
        (lambda: CHECK.read_bytes()[:900], "cut off at line"),
        (lambda: CHECK.read_bytes().replace(b'"nodes":', b'"nodes"', 1), "damaged at line"),
        (lambda: gzip.compress(CHECK.read_bytes()), "gzip"),
        (lambda: b"4 nodes, 4 ranks\n", "not a whole JSON report"),
        (lambda: b'{"a":' * 100000, "nested"),
        (lambda: b'{"name": "a package"}', "no schema"),
        (lambda: edited(schema=2), "a newer ddpdoctor wrote it, in schema 2"),
        (lambda: edited(verdict=7), '"verdict" is missing or damaged'),
        (lambda: edited(facts={"coordinator": 9}), '"facts" is missing or damaged'),
        (lambda: edited(version="9.0", findings=[{"code": "new-fault"}]), "needs ddpdoctor 9.0"),
    ],
)
def test_an_unusable_report_gets_a_clear_error(tmp_path, content, words):
    file = tmp_path / "saved.json"
    file.write_bytes(content())
    line = refusal(file, "--html", tmp_path / "page.html")
    assert words in line
    assert "saved.json" in line
    assert os.listdir(tmp_path) == ["saved.json"]


def test_bad_command_lines(tmp_path):
    file = tmp_path / "saved.json"
    file.write_bytes(CHECK.read_bytes())
    assert "name a report" in refusal()
    assert "No such file" in refusal(tmp_path / "none.json")
    assert "Is a directory" in refusal(tmp_path)
    assert "OLD NEW" in refusal("--compare", file)
    assert "would overwrite the report" in refusal(file, "--redact", "--json", file)
    assert "name the same file" in refusal(file, "--html", "-", "--junit", "-")
    assert file.read_bytes() == CHECK.read_bytes()


@pytest.mark.parametrize("form", FORMATS)
def test_an_unwritable_path_is_noticed_before_the_run(lab, form):
    line = [BINARY, "check", "--master", "localhost", "--nnodes", 2, "--timeout", 3600, f"--{form}", "no/such/file"]
    process = lab.host("laptop").start(*line)
    assert process.wait() == 2
    assert "can't write" in process.err


def test_junit_counts_its_cases():
    (suite,) = ElementTree.fromstring(rendered("junit", SMOKE))
    failed = [case.get("name") for case in suite if case.find("failure") is not None]
    assert failed == ["verdict", "stage links", "node gpu3"]
    assert (int(suite.get("tests")), int(suite.get("failures"))) == (len(suite), 3)
    assert "error[slow-node] gpu3" in suite[0].find("failure").text


def test_an_incomplete_run_is_not_green_in_junit(tmp_path):
    explain_text("RuntimeError: NCCL error: unhandled system error\n", "--junit", tmp_path / "junit.xml")
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//error") is not None


def test_node_exporter_serves_the_files_of_several_commands(lab):
    for file in (CHECK, SMOKE, BENCH, SAVED / "schema-1/train.json"):
        run(file, "--prometheus", lab.folder / f"{file.stem}.prom")
    lines = scraped(lab.host("monitor"), lab.folder)
    assert 'ddpdoctor_verdict{command="smoke",verdict="fail"} 1' in lines
    assert 'ddpdoctor_node{command="smoke",fitness="bad",node="gpu3"} 1' in lines
    (link,) = [line for line in lines if "link_bytes" in line and 'node="gpu3"' in line and '"out"' in line]
    tests = json.loads(SMOKE.read_text())["smoke"]["links"]
    assert float(link.split()[-1]) == pytest.approx(max(t["bandwidth"] for t in tests if t["from"] == "gpu3") * 1e9)


HOST = "<script>x</script>\"'&|*a*[b](c)`\\\x1b]]>@me"
INTERFACE = '<b>"\\|`_i_`'
LINE = "<img src=x onerror=y> ``` </pre> ![i](http://a.example) www.a.example \x07\xff"


def hostile_reports(lab):
    first, second = lab.cluster(1)[0], lab.host(HOST)
    second.plug("eth0", "lan", "10.7.0.2/24")
    second.sh(f"ip link set eth0 down name {shlex.quote(INTERFACE)}; ip link set {shlex.quote(INTERFACE)} up")
    broken = Job([first, second]).change(second, GLOO_SOCKET_IFNAME="\n# <i>").start()
    agreed(broken).blames("interface-not-found", HOST)
    job = Job([first, second]).change(second, GLOO_SOCKET_IFNAME=INTERFACE)
    smoke = job.start("--only", "links", command="smoke")
    agreed(smoke)
    job.check("-e", "8", "--csv", lab.folder / "rows.csv", command="bench")
    logs = lab.folder / "logs.json"
    logs.write_text(json.dumps(explain_text(f"RuntimeError: {LINE} Address already in use\n".encode("latin-1"))))
    return [broken[0].file, smoke[0].file, logs]


def test_hostile_names_and_logs_stay_text_in_every_format(lab):
    files = hostile_reports(lab)
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    own_tags = set(Page(rendered("html", SMOKE)).tags + Page(rendered("html", CHECK)).tags)
    for number, (file, text) in enumerate(zip(files, [INTERFACE, HOST[:30], LINE[:55]], strict=True)):
        page = Page(rendered("html", file))
        assert text in page.text
        assert set(page.tags) <= own_tags - {"script", "img", "b"}
        assert not page.attributes & {"src", "href", "onerror"}
        page = Page(markdown.render(rendered("markdown", file)))
        assert text in page.text
        assert not set(page.tags) & {"script", "img", "a", "b", "i", "em", "h1"}
        assert "@me" not in page.text or "pre" in page.tags
        assert ElementTree.fromstring(rendered("junit", file)).find(".//script") is None
        (lab.folder / f"{number}.prom").write_text(rendered("prometheus", file))
    assert HOST[:30] in ElementTree.fromstring(rendered("junit", files[0])).find(".//failure").text
    assert any('node="<script>x</script>\\"' in line for line in scraped(lab.host("monitor"), lab.folder))
    assert set((lab.folder / "rows.csv").read_text()) <= set("abcdefghijklmnopqrstuvwxyz0123456789_,.\n")
