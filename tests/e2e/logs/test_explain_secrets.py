"""No report keeps a secret, and a redacted one confirms no guess."""

import json
import re
import sys

import pytest
from doctor import Doctor, Job, agreed, wait_for_listener
from explaining import explain, explain_text, run
from log_samples import LOST, traceback
from reporting import FORMATS, SAVED, rendered, report

SECRET = "Zq7xW3vK9mTp"
LEAKS = [
    "postgresql://u:{}@db/runs",
    "redis://:a@{}@cache:6379",
    "s3://id:a/{}@bucket",
    "https://{}4Rn8@git.example/a.git",
    "Bearer eyJ{}.e30.c2ln",
    "Authorization: Basic {}==",
    "headers={{'Authorization': 'Bearer {}'}}",
    "Cookie: a=1; session={}",
    "{{'api_key': '{}'}}",
    '{{\\"apiKey\\": \\"{}\\"}}',
    "password='two words {}'",
    "Namespace(lr=0.1, hub_token='{}', seed=1)",
    "KEY: {}",
    "WANDB_API_KEY={}",
    "os.environ['AWS_SECRET_ACCESS_KEY'] = '{}'",
    "{{'name': 'HF_TOKEN', 'value': '{}'}}",
    "['train.py', '--token', '{}']",
    "train.py --wandb-key {} --fp16",
    "PGPASSWORD={} psql",
    "Server=db;Pwd={};Port=1",
    "Incorrect API key provided: {}",
    "glpat-{}",
    "hf_{}",
    "sk-proj-{}",
    "https://blob.example/a?sv=1&sig={}%3D",
    "https://s3.example/a?X-Amz-Signature={}&b=1",
    "postgresql%3A%2F%2Fu%3A{}%40db",
    "mysql -u root -p{} runs",
    "['wandb', 'login', '{}']",
    "['aws', 'configure', 'set', 'aws_secret_access_key', '{}']",
    'os.environ.setdefault("WANDB_API_KEY", "{}")',
    "[('token', '{}')]",
    'token: str | None = "{}"',
    "auth=('me', '{}')",
    "curl -u me:{} localhost",
    "-----BEGIN PRIVATE KEY-----\\n{}",
]
NEEDED = [
    "tokenizer=gpt2 num_tokens=512 max_new_tokens: 20 token_type_ids=None",
    "pad_token='<pad>', eos_token_id=2, token=None, use_auth_token=True",
    "Missing key: encoder.layer1.0.weight, key 'input_ids', sort_key=length",
    "keys: /default_pg/0//cuda//0, key: store_based_barrier_key:1",
    "environment variable HF_TOKEN is not set; call hf_hub_download",
    "tcp://master:29500 and http://[::1]:80/a@b and sk-learn-worker-0",
    "ms/token: 23.4, token: 50256, NCCL_IB_PKEY=0x8001, key_padding_mask=mask, past_key_values: tuple",
    "fields ['password', 'user_name', 'token', 'input_ids']",
    "forward pass: failed, signature: forward(x), ssh_key_file=/a/b PWD=/a",
]


def everything(tmp_path, *arguments, **options):
    """What the terminal and all formats get."""
    files = [tmp_path / f"report.{form}" for form in FORMATS]
    done = run("-v", *arguments, *(f"--{file.suffix[1:]}={file}" for file in files), **options)
    assert done.returncode in (1, 3), done
    return done.stdout.decode() + "".join(file.read_text() for file in files)


@pytest.mark.parametrize("leak", LEAKS)
def test_no_format_keeps_a_secret(tmp_path, leak):
    text = leak.format(SECRET)
    log = traceback(1, f"ValueError: rejected {text}", inner=None) + traceback(0, f"{LOST} {text}")
    shown = everything(tmp_path, "-", input=log.encode())
    assert ("ValueError: rejected" in shown, "***" in shown, SECRET[2:8] in shown) == (True, True, False)


@pytest.mark.parametrize(
    "leak", ["password={}", "KEY: {}", "--token {}", "token={}", "'pass': '{}'", "Bearer {}", "mysql://u:{}@db"]
)
def test_a_secret_may_be_a_plain_word(leak):
    assert "sesame" not in json.dumps(explain_text(f"ValueError: {leak.format('sesame')}\n"))


@pytest.mark.parametrize("text", NEEDED)
def test_what_a_diagnosis_needs_stays(text):
    assert explain_text(f"KeyError: 'token' {text}\n")["explain"]["first_error"].endswith(f"KeyError: 'token' {text}")


def test_no_cut_or_wrap_hides_the_name_of_a_secret():
    long = "z" + "Qx" * 150
    wrapped = "ValueError: the server that has the data says that " + "x" * 20 + " password=Qx\nQxQx is wrong\n"
    for log in [f"password={long} CUDA out of memory\n", f"CUDA out of memory db://u:{long}@db\n", wrapped]:
        assert "Qx" not in json.dumps(explain_text(log))


def test_a_value_in_a_summary_is_masked_too():
    found = explain_text(f"RuntimeError: Unable to find address for: token={SECRET}\n").finding("interface-not-found")
    assert '"token=***"' in found["summary"]


def test_an_old_report_is_shown_without_its_secrets(tmp_path):
    saved = json.loads((SAVED / "schema-1/explain.json").read_text())
    saved["findings"][0]["evidence"] = [leak.format(SECRET) for leak in LEAKS] + [f"db://u:{SECRET}..."]
    file = tmp_path / "old.json"
    file.write_text(json.dumps(saved))
    for flags in ([], ["--redact"]):
        assert SECRET not in report(file, "-v", *flags).text + "".join(rendered(form, file, *flags) for form in FORMATS)


def test_what_the_jobs_python_printed(lab):
    python = lab.folder / "python"
    python.write_text(f"#!/bin/sh\necho 'OSError: no licence at https://me:{SECRET}@licences' >&2\nexit 1\n")
    python.chmod(0o755)
    result = Doctor(lab.cluster(1)[0], "--python", python, "-v").report()
    assert "me:***@licences" in json.dumps(result)
    assert SECRET not in json.dumps(result) + result.text


def test_the_code_of_a_program_that_has_the_port(lab):
    hosts = lab.cluster(2)
    code = f"import socket, time; held = socket.create_server(('', 29500)); time.sleep(100); '{SECRET}'"
    hosts[0].start(sys.executable, "-uc", code)
    wait_for_listener(hosts[0], 29500)
    result = agreed(Job(hosts).start())
    assert "python" in result.blames("port-in-use", "gpu1")["evidence"][0]
    assert SECRET not in json.dumps(result) + result.text


def digests(saved):
    """Each in its place. The doctors' ids are drawn at random."""
    text = " ".join(re.findall(r'"(.*?)"', json.dumps(saved["facts"])))
    ids = {member["id"] for member in saved["facts"]["roster"]}
    return [each for each in re.findall(r"\b[0-9a-f]{12,}\b", text) if each not in ids]


@pytest.mark.parametrize("command", ["check", "bench", "smoke", "ps"])
def test_redaction_leaves_no_digest_to_test_a_guess_on(command):
    file = SAVED / f"schema-1/{command}.json"
    before, after = digests(report(file)), digests(report(file, "--redact"))
    assert before
    assert not set(before) & set(after)
    assert [before.index(each) for each in before] == [after.index(each) for each in after]


def test_redaction_knows_the_names_of_logs_that_were_not_read(tmp_path):
    (tmp_path / "okapi").mkdir()
    (tmp_path / "okapi/a.log").write_text("step 1\n")
    (tmp_path / "okapi/tapir.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    saved = json.dumps(explain("okapi", cwd=tmp_path))
    assert not re.findall("okapi|tapir", json.dumps(report("-", "--redact", input=saved.encode())))
