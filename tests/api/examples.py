"""A call of each kind, with its keywords in Python's own values, and the options of the command that it equals."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

SAMPLES = Path(__file__).parents[2] / "sample_data"
VISITS = Path(__file__).parents[1] / "reference" / "visits.csv"
LINE, HOUSES, COOLING = (SAMPLES / f"{name}.csv" for name in ("line", "houses", "cooling"))
DECAY = "a*exp(-t/tau)+c"


class Example(NamedTuple):
    command: str
    data: Path
    keywords: dict

    @property
    def call(self):
        return self.command.split()[0]


def example(command, data, /, **keywords):
    return Example(command, data, keywords)


def untimed(document):
    for candidate in document.get("candidates", []):
        del candidate["seconds"]
    return document


EXAMPLES = [
    example("fit", HOUSES),
    example("fit", SAMPLES / "disk.csv"),
    example("fit", SAMPLES / "redundant.csv"),
    example("fit", SAMPLES / "exams.csv"),
    example(
        "fit -y price -x area+age --level 0.9 --robust",
        HOUSES,
        target="price",
        features=["area", "age"],
        level=np.float64(0.9),
        robust=np.True_,
    ),
    example(
        "fit --degree 2 --no-intercept --where x>0",
        SAMPLES / "curve.csv",
        degree=np.int64(2),
        no_intercept=True,
        where="x>0",
        robust=False,
        l2=None,
    ),
    example(
        "fit -f y~x*g --anova --cluster site --weights w",
        VISITS,
        formula="y~x*g",
        anova=True,
        cluster="site",
        weights="w",
    ),
    example("fit -x conc --sigma sd", SAMPLES / "calibration.csv", features="conc", sigma="sd"),
    example("fit --by set", SAMPLES / "anscombe.csv", by="set"),
    example("fit --l1 5000 --l2 0.5 --standardize", HOUSES, l1=5000, l2=np.float32(0.5), standardize=True),
    example("fit --quantile 0.9", HOUSES, quantile=0.9),
    example("fit --loss huber --delta 1e4", HOUSES, loss="huber", delta=1e4),
    example(
        "fit -f count~x --family poisson --offset log(hours)",
        VISITS,
        formula="count~x",
        family="poisson",
        offset="log(hours)",
    ),
    example("fit -f hits~x --family binomial --trials n", VISITS, formula="hits~x", family="binomial", trials="n"),
    example("fit -f mode~x+z --family multinomial", VISITS, formula="mode~x+z", family="multinomial"),
    example("fit -f won~x --positive 0", VISITS, formula="won~x", positive=0),
    example("fit --curve 4pl", SAMPLES / "elisa.csv", curve="4pl"),
    example(
        f"fit --curve {DECAY} --init a=60,tau=9 --hold c=20 --bound tau=1:",
        COOLING,
        curve=DECAY,
        init={"a": 60, "tau": np.int8(9)},
        hold={"c": 20},
        bound={"tau": (1, None)},
    ),
    example(
        "fit --alpha 0.01 --iters 9 --init 1,0.5 --momentum 0.5 --no-scale",
        LINE,
        alpha=0.01,
        iters=9,
        init=np.array([1, 0.5]),
        momentum=0.5,
        no_scale=True,
    ),
    example("fit --batch-size 2 --seed 3 --iters 20", LINE, batch_size=2, seed=np.uint8(3), iters=20),
    example("fit --method gd --alpha 1e6", LINE, method="gd", alpha=1e6),
    example(
        "fit --delimiter , --decimal . --no-header --skip 1 --table 1 --encoding latin-1 "
        "--na 4 --na ? --not-na NA --skip-bad-rows",
        LINE,
        delimiter=",",
        decimal=".",
        header=False,
        skip=1,
        table=1,
        encoding="latin-1",
        na=[4, "?"],
        not_na="NA",
        skip_bad_rows=True,
    ),
    example("fit --date-format %Y-%m-%d", SAMPLES / "disk.csv", date_format="%Y-%m-%d"),
    example("cost --theta 1.9,0.6", LINE, theta=[1.9, 0.6]),
    example("cost --theta 1,2 --theta 1e+300,1e+300", LINE, theta=np.array([[1, 2], [1e300, 1e300]])),
    example("cost --theta intercept=1,x=2 --theta 0,1", LINE, theta=[{"intercept": 1, "x": 2}, (0, 1)]),
    example("sweep --steps 5 --range -1:2 --hold theta0=0", LINE, steps=5, range=(-1, 2), hold={"theta0": 0}),
    example(
        "sweep --param theta0 --param x --range 0:1 --range 2:3 --steps 3 --steps 4",
        LINE,
        param=("theta0", "x"),
        range=[(0, 1), (2, 3)],
        steps=[3, 4],
    ),
    example("compare --degree 1:3 --cv 4", SAMPLES / "curve.csv", degree=range(1, 4), cv=4),
    example("compare --l1 path --cv 3", HOUSES, l1="path", cv=3),
    example("compare --alpha 0.1,100 --iters 5", LINE, alpha=np.array([0.1, 100]), iters=5),
    example("compare --loss squared,absolute", HOUSES, loss=["squared", "absolute"]),
    example(
        f"compare --terms area --terms area+age --validate {HOUSES.as_posix()}",
        HOUSES,
        terms=["area", "area+age"],
        validate=HOUSES,
    ),
    example("compare --theta 1,2 --theta 0,1", LINE, theta=[[1, 2], [0, 1]]),
]
