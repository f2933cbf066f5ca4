"""Running fitcli, writing tables, and least squares in exact arithmetic."""

import contextlib
import io
import json
import shlex
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from pytest import approx

from fitcli.cli.main import run
from fitcli.options.spec import ROLES, Spec

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_data"
REFERENCE = ROOT / "tests" / "reference"
PROGRAM = [sys.executable, "-m", "fitcli"]
LINE = "x,y\n0,1\n1,3\n3,3\n4,5\n"


def close(expected, rel=1e-11, abs=0):
    return approx(expected, rel=rel, abs=abs)


def spec_of(**settings):
    """The spec that those of some settings describe which are its fields or roles."""
    roles = {role: settings[role] for role in ROLES if settings.get(role) is not None}
    kinds = {"number": "linear", "count": "poisson", "two classes": "logistic", "many classes": "multinomial"}
    fields = {name: value for name, value in settings.items() if name in Spec._fields}
    return Spec(**{"roles": roles, "family_name": kinds.get(settings.get("target_kind"))} | fields)


def _not_json(name):
    raise ValueError(f"{name} is not JSON")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=_not_json)


def column(document, field="estimate"):
    return [row[field] for row in document["coefficients"]]


class Cli:
    """Runs a command in this process. Its data, if given, is written to data.csv and named last."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name="data.csv"):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def __call__(self, command, data=None, encoding="utf-8"):
        arguments = shlex.split(command) if isinstance(command, str) else list(command)
        if data is not None:
            arguments.append(str(data) if isinstance(data, Path) else self.write(data))
        out, err = (io.TextIOWrapper(io.BytesIO(), encoding, write_through=True, newline="") for _ in range(2))
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = run(arguments)
        return Outcome(code, *(stream.buffer.getvalue().decode(encoding, "replace") for stream in (out, err)))

    def json(self, command, data=None, code=0):
        outcome = self(f"{command} --format json", data)
        assert outcome.code == code, outcome.err
        return outcome.json

    def estimates(self, options="", data=None):
        return column(self.json(f"fit {options}", data))

    def error(self, command, data=None, code=1):
        outcome = self(command, data)
        assert outcome.code == code, outcome
        assert "error: " in outcome.err
        return outcome.err


def process(command, stdin=b"", **options):
    done = subprocess.run([*PROGRAM, *shlex.split(command)], input=stdin, capture_output=True, timeout=120, **options)
    return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())


def table(**columns):
    cells = (values.tolist() if hasattr(values, "tolist") else values for values in columns.values())
    return ",".join(columns) + "\n" + "".join(",".join(map(str, row)) + "\n" for row in zip(*cells, strict=True))


def exact_fit(columns, y, l2=0):
    """θ, J and the inverse of XᵀX for an intercept and some columns, in fractions."""
    x = [[Fraction(1)] * len(y), *([Fraction(value) for value in values] for values in columns)]
    y, size = [Fraction(value) for value in y], len(x)

    def dot(a, b):
        return sum(p * q for p, q in zip(a, b, strict=True))

    rows = [
        [dot(a, b) + Fraction(l2) * (i == j > 0) for j, b in enumerate(x)]
        + [dot(a, y)]
        + [Fraction(i == j) for j in range(size)]
        for i, a in enumerate(x)
    ]
    for i in range(size):
        rows[i] = [value / rows[i][i] for value in rows[i]]
        rows = [
            row if k == i else [a - row[i] * b for a, b in zip(row, rows[i], strict=True)] for k, row in enumerate(rows)
        ]
    theta = [row[size] for row in rows]
    cost = (dot(y, y) - dot(theta, [dot(a, y) for a in x])) / (2 * len(y))
    return theta, cost, [row[size + 1 :] for row in rows]


def floats(values):
    return [float(value) for value in values]
