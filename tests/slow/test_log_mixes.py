"""`explain` under the sanitizers, on thousands of mixes, subsets and truncations of real logs."""

from explaining import explain_mixes


def test_five_thousand_mixes_cause_no_fault(tmp_path):
    answers = explain_mixes(tmp_path, 0, 5000)
    assert {verdict for verdict, _ in answers} >= {"pass", "fail", "incomplete"}
    assert len({code for _, code in answers}) >= 12
