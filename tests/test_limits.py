import pytest

from fitcli import limits
from tests.support import LINE


@pytest.mark.parametrize(
    ("options", "make", "code"),
    [
        ("fit", lambda: "x,y\n1,2\n" + "9" * (limits.LINE_BYTES + 1), 1),
        ("fit", lambda: "1," * limits.COLUMNS + "1\n", 1),
        ("fit --degree 50", lambda: "1," * 60 + "1\n", 2),
        ("fit --family multinomial", lambda: "".join("1," * 28 + f"{n}\n" for n in range(100)), 1),
        ("fit -x g", lambda: "g,y\n" + "".join(f"g{n},1\n" for n in range(limits.LEVELS + 1)), 1),
        ("sweep --param theta0 --param theta1 --steps 100000", lambda: LINE, 2),
    ],
    ids=["line", "columns", "terms", "classes", "levels", "points"],
)
def test_past_a_limit_the_refusal_names_it(cli, options, make, code):
    assert "limit" in cli.error(options, make(), code)
