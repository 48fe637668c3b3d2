"""Runs `ddpdoctor report`, and reads each format as its own tools do."""

import functools
import json
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import jsonschema
from doctor import BINARY, EXIT_CODES, Report
from lab import wait_for

ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests/saved"
FORMATS = ["json", "html", "markdown", "junit", "prometheus"]


@functools.cache
def schema():
    text = json.loads((ROOT / "docs/report.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(text)
    return jsonschema.Draft202012Validator(text)


def run(*arguments, **options):
    return subprocess.run([BINARY, "report", *arguments], capture_output=True, timeout=120, check=False, **options)


def report(*arguments, **options):
    done = run("--json", "-", *arguments, **options)
    assert done.stdout, done.stderr
    result = Report(json.loads(done.stdout), done.stderr.decode())
    assert done.returncode == EXIT_CODES[result["verdict"]], result
    schema().validate(result)
    return result


def rendered(form, *arguments):
    done = run(f"--{form}", "-", *arguments)
    assert done.returncode in EXIT_CODES.values(), done.stderr
    return done.stdout.decode("ascii")


def refusal(*arguments, **options):
    done = run(*arguments, **options)
    assert (done.returncode, done.stdout) == (2, b""), done.stderr
    (line,) = done.stderr.decode().splitlines()
    return line


def assert_reopens(file):
    """That a real report fits the schema, is read back whole, and loses the lab's names when it is redacted."""
    saved = json.loads(file.read_text())
    schema().validate(saved)
    assert report(file, *(f"--{form}={file}.{form}" for form in FORMATS[1:])) == saved
    redacted = report(file, "--redact")
    assert [each["code"] for each in redacted["findings"]] == [each["code"] for each in saved["findings"]]
    assert not re.findall(rf"\bgpu[\d\[]|\b10\.7\.0\.|fd07:|{file.parent}", json.dumps(redacted) + redacted.text)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


def scraped(host, folder):
    """The lines that a real node_exporter serves for the *.prom files in a folder."""
    flags = ["--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={folder}"]
    host.start("prometheus-node-exporter", "--web.listen-address=127.0.0.1:9100", *flags)
    wait_for(lambda: host.sh("ss -Hltn sport = 9100"))
    fetch = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:9100/metrics').read().decode())"
    lines = host.sh(f'/usr/bin/python3 -c "{fetch}"').splitlines()
    assert "node_textfile_scrape_error 0" in lines
    return [line for line in lines if line.startswith("ddpdoctor_")]
