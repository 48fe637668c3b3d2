"""A doctor's report, and what the tests ask of one."""

import json

EXIT_CODES = {"pass": 0, "warn": 0, "fail": 1, "incomplete": 3}


class Report(dict):
    text = ""

    @classmethod
    def read(cls, file, code, text):
        assert file.exists(), f"The doctor ended with {code} and no report:\n{text}"
        report = cls(json.loads(file.read_text()))
        report.text = text
        assert code == EXIT_CODES[report["verdict"]], text
        return report

    def __repr__(self):
        return self.text

    def codes(self, severity):
        return [each["code"] for each in self["findings"] if each["severity"] == severity]

    def finding(self, code):
        matches = [each for each in self["findings"] if each["code"] == code]
        assert matches, f"There is no {code} in:\n{self}"
        return matches[0]

    def assert_sound(self, *stages, warnings=()):
        """The host's limits are its owner's business, but the warnings about GPUs and NCCL must be just these."""
        assert self["verdict"] in ("pass", "warn"), self.text
        ran = {stage["name"] for stage in self["stages"] if stage["status"] in ("pass", "warn")}
        assert ran >= set(stages), self.text
        of_gpus = [each for each in self["findings"] if each["stage"] in ("gpu", "nccl", "support")]
        assert {each["code"] for each in of_gpus if each["severity"] == "warning"} == set(warnings), self.text
