"""Seeded torchrun command lines, PET_ variables and back-end strings, sound and malformed."""

import random

NOT_NUMBERS = ["", " ", "x", "1.0", "1e1", "0x1", "1 2", "_1", "1_", "1__0", "'1'", "$N", "+-1", "10m", "-", "1,"]
HOSTS = ["n1", "N1.example.org", "node_7", "10.7.0.1", "localhost", "fd07::1", "[fd07::1]", "::1", "[n1]", "fd07::1:2"]
NOT_HOSTS = ["", " ", "n 1", " n1", "n1 ", "n1\r", "n1/", "tcp://n1", "[fd07::1", "[]", "fe80::1%eth0", "n1,n2", "a:b"]
NOT_PORTS = ["", "0", "00080", "000080", "65536", "-1", "+80", " 80", "80 ", "80\r", "8_0", "http", "80:81"]
TIMEOUTS = [f"{name}_timeout" for name in ("join", "last_call", "close", "heartbeat", "read")]
NUMERIC_KEYS = [*TIMEOUTS, "timeout", "keep_alive_interval", "keep_alive_max_attempt"]
OTHER_KEYS = ["rank", "backend", "endpoint", "run_id", "min_nodes", "max_nodes", "local_addr", "IS_HOST", "x", ""]
SWITCHES = ["standalone", "module", "no-python", "run-path", "virtual-local-rank"]
SHORT = {"module": "-m", "redirects": "-r", "tee": "-t"}
UNKNOWN = ["--use_env", "--use-env", "--nnodes-per-rank=2", "--gpus=2", "-n", "-nnodes=2", "--local_rank=0", "-mt3"]
SCRIPT_WORDS = [
    "--lr",
    "0.1",
    "--nnodes=9",
    "--standalone",
    "-x",
    "--",
    "a b",
    "--log",
    "--n=3",
    "--master",
    "torchrun",
]


class Launches:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.slips = 0.0  # the chance of a slip at each choice

    def pick(self, sound, odd=()):
        return self.chance.choice(odd if odd and self.chance.random() < self.slips else sound)

    def number(self, least, most):
        n = self.chance.randint(least, most)
        odd = [f" {n}", f"{n}\r", f"{n}\u00a0", f"+{n}", f"0{n}", f"0_{n}", f"-{n}", "0", "-1"]
        return self.pick([str(n)], odd * 2 + NOT_NUMBERS)

    def nodes(self):
        return ":".join(self.number(1 + i, 3 + i) for i in range(self.pick([1, 1, 1, 2], [2, 3])))

    def endpoint(self):
        host = self.pick(HOSTS, NOT_HOSTS)
        return self.pick([f"{host}:{self.pick(['29400', '8000', '1', '65535'], NOT_PORTS)}"] * 4 + [host], ["", "/a/f"])

    def conf_pair(self):
        key, value = self.chance.choice(
            [
                (self.pick(NUMERIC_KEYS, OTHER_KEYS), self.pick([self.number(1, 900)], ["9" * 15, "9" * 30, "10m"])),
                ("is_host", self.pick(["1", "0", "True", "no", "Y", "f"], ["2", "on", "", "1.0"])),
                ("store_type", self.pick(["tcp", "file", "FILE"], ["etcd", ""])),
            ]
        )
        return self.pick([f"{key}={value}"], [f" {key} = {value} ", key, f"{key}={value}=1", f"{key}:{value}", ""])

    def streams(self):
        return self.pick(["0", "3", "0:1", "0:1,7:2"], ["4", "", "10:1", "0:4", "0:1,", " 3", "all", "3\n"])

    def values(self):
        """For each option, how often it is given and how its value is drawn."""
        return {
            "nnodes": (0.7, self.nodes),
            "nproc-per-node": (
                0.6,
                lambda: self.pick([self.number(1, 8)] * 4 + ["cpu", "auto"], ["gpu", "xpu", "GPU"]),
            ),
            "node-rank": (0.4, lambda: self.number(0, 1)),
            "master-addr": (0.4, lambda: self.pick(HOSTS, NOT_HOSTS)),
            "master-port": (0.4, lambda: self.pick([self.number(1, 65535)], NOT_PORTS)),
            "rdzv-backend": (0.5, lambda: self.pick(["c10d", "c10d", "static"], ["", "C10D", "c10d ", "cl0d", "tcp"])),
            "rdzv-endpoint": (0.45, self.endpoint),
            "rdzv-id": (0.4, lambda: self.pick(["7", "job a", "none", "-1", "a=b"], ["", "", " ", "-x"])),
            "rdzv-conf": (0.3, lambda: ",".join(self.conf_pair() for _ in range(self.chance.randint(0, 3)))),
            "local-addr": (0.15, lambda: self.pick(["n2", "10.7.0.2", "fd07::2"], ["", "n2:80", "[fd07::2]", "n 2"])),
            "max-restarts": (0.1, lambda: self.number(0, 9)),
            "shutdown-timeout": (0.05, lambda: self.number(0, 60)),
            "monitor-interval": (0.1, lambda: self.pick(["5", ".5", "1e-1", "inf"], ["0", "-.5", "nan", *NOT_NUMBERS])),
            "start-method": (0.05, lambda: self.pick(["spawn", "fork", "forkserver"], ["", "Spawn"])),
            "event-log-handler": (0.05, lambda: self.pick(["null", "console"], ["", "file"])),
            "numa-binding": (0.05, lambda: self.pick(["node", "socket", "exclusive", "core-complex"], ["", "core"])),
            "redirects": (0.1, self.streams),
            "tee": (0.1, self.streams),
            "local-ranks-filter": (0.1, lambda: ",".join(self.number(0, 7) for _ in range(self.chance.randint(0, 2)))),
            "role": (0.05, lambda: self.pick(["trainer"], ["", "--x"])),
            "log-dir": (0.05, lambda: self.pick(["logs"], [""])),
            "logs-specs": (0.05, lambda: "default"),  # any other is good or bad by what is installed
            "signals-to-handle": (0.05, lambda: self.pick(["SIGTERM"], ["", "x"])),
            "duplicate-stdout-filters": (0.05, lambda: self.pick(["a,b"], ["", ",,"])),
            "duplicate-stderr-filters": (0.05, lambda: self.pick(["a,b"], ["", ",,"])),
        }

    def spelling(self, name):
        flag = "--" + self.pick([name, name.replace("-", "_")], [name.replace("-", "_", 1), name.upper(), name + "s"])
        cut = flag[: self.chance.randint(3, len(flag))]
        # --master is the doctor's own.
        return self.pick([flag, flag, SHORT.get(name, flag)], [flag if cut == "--master" else cut])

    def flag(self, name, value):
        flag = self.spelling(name)
        forms = [[flag, value], [f"{flag}={value}"], [flag + value] if len(flag) == 2 else [flag, value]]
        return self.chance.choice(forms)

    def launch(self):
        """The words after `torchrun`, and the variables."""
        self.slips = self.chance.choice([0, 0.03, 0.03, 0.08, 0.2])
        uses, env = [], {}
        for name, (share, draw) in self.values().items():
            while self.chance.random() < share:
                share = 0.2  # of being given again, or in both ways
                if self.chance.random() < 0.35:
                    env["PET_" + name.upper().replace("-", "_")] = draw()
                else:
                    uses.append(self.flag(name, draw()))
        for name in SWITCHES:
            if self.chance.random() < 0.08:
                uses.append([self.spelling(name) + self.pick([""], ["", "", "=1", "="])])
            if self.chance.random() < 0.08:
                env["PET_" + name.upper().replace("-", "_")] = self.pick(["0", "1"], ["", "true", "2", " 1"])
        uses.append(self.pick([[]], [[word] for word in UNKNOWN] + [["--node-rank", "--tee=1"]]))
        self.chance.shuffle(uses)
        script = self.pick([["train.py"]], [["--", "train.py"]])
        arguments = [self.pick(["--lr", "0.1"], SCRIPT_WORDS) for _ in range(self.chance.randint(0, 3))]
        return [word for use in uses for word in use] + script + arguments, env

    def backend(self):
        self.slips = self.chance.choice([0, 0.1, 0.3])

        def name():
            return self.pick(["gloo", "gloo", "GLOO", "nccl"], ["mpi", "xccl", "ucc", "undefined", "glo", "", "gloo "])

        def pair():
            device = self.pick(["cpu", "cuda", "CPU", "xpu"], ["gpu", "", " cuda", "cuda:0", "hpu", "meta"])
            return self.pick([f"{device}:{name()}"], [name(), f"{device}={name()}", ""])

        count = self.chance.choice([0, 1, 2, 2, 3])
        return self.pick([","], [";", ", "]).join(pair() for _ in range(count)) if count else name()
