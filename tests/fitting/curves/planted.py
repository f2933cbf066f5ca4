"""Random curves with known parameters, in random units, and their minimum as scipy finds it from the truth."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

FUNCTIONS = {name: getattr(np, name) for name in ("exp", "log", "log10", "sqrt", "sin", "cos", "tanh", "abs", "pi")}
FUNCTIONS["atan"] = np.arctan


class Dice:
    """Draws a curve's parameters. x runs over `span` from `start`, and y is of the size `height`."""

    def __init__(self, rng, layout):
        self.rng = rng
        self.span, self.height = 10 ** rng.uniform(-6, 6, 2)
        self.start = 0.0
        if layout == "offset" and rng.random() < 0.6:
            self.start = self.span * self.sign() * self.log(0.1, 1e4)
        if layout == "positive":
            self.start = self.span * self.log(0.01, 0.3)
        if layout == "kelvin":
            self.start = self.span * self.log(2, 6)

    def even(self, low, high):
        return self.rng.uniform(low, high)

    def log(self, low, high):
        return float(np.exp(self.even(np.log(low), np.log(high))))

    def sign(self):
        return self.rng.choice([-1.0, 1.0])

    def size(self):
        return self.height * self.log(0.5, 2)

    def signed(self):
        return self.sign() * self.size()

    def level(self):
        return self.sign() * self.height * self.log(0.1, 1000)

    def place(self, low=0.25, high=0.75):
        return self.start + self.span * self.even(low, high)

    def width(self, low, high):
        return self.span * self.log(low, high)

    def rate(self, low, high):
        return self.log(low, high) / self.span

    def phase(self):
        return self.even(-3, 3)


# Each family is a formula, how x is laid out, and its parameters in order of appearance.
# The search was tuned on these.
TUNED = {
    "decay": ("a*exp(-x/tau)+c", "zero", lambda d: [d.signed(), d.width(0.05, 1), d.level()]),
    "rise": ("a*(1-exp(-k*x))", "zero", lambda d: [d.signed(), d.rate(1, 15)]),
    "two decays": (
        "a*exp(-x/s)+b*exp(-x/t)+c",
        "zero",
        lambda d: [d.size(), d.width(0.03, 0.07), d.size(), d.width(0.25, 0.5), d.level()],
    ),
    "peak": ("h*exp(-(x-m)^2/(2*w^2))+c", "offset", lambda d: [d.signed(), d.place(), d.width(0.02, 0.2), d.level()]),
    "peak on a slope": (
        "h*exp(-((x-m)/w)^2)+b*x+c",
        "offset",
        lambda d: [d.signed(), d.place(), d.width(0.03, 0.15), d.signed() / d.span, d.level()],
    ),
    "two peaks": (
        "a*exp(-((x-m)/s)^2)+b*exp(-((x-n)/t)^2)+c",
        "offset",
        lambda d: [
            d.size(),
            d.place(0.2, 0.4),
            d.width(0.03, 0.1),
            d.size(),
            d.place(0.55, 0.8),
            d.width(0.03, 0.1),
            0,
        ],
    ),
    "lorentzian": ("a/(1+((x-m)/g)^2)+c", "offset", lambda d: [d.signed(), d.place(), d.width(0.02, 0.2), d.level()]),
    "saturation": ("v*x/(k+x)", "zero", lambda d: [d.size(), d.width(0.03, 1)]),
    "rational": (
        "(a+b*x)/(1+c*x+e*x^2)",
        "zero",
        lambda d: [d.size(), 9 * d.signed() / d.span, d.rate(0.5, 3), d.rate(2, 6) ** 2],
    ),
    "power": ("a*x^b+c", "positive", lambda d: [d.signed() / d.span ** (b := d.sign() * d.log(0.4, 3)), b, d.level()]),
    "logistic": ("k/(1+exp(-r*(x-m)))", "offset", lambda d: [d.size(), d.sign() * d.rate(6, 40), d.place()]),
    "dose response": (
        "t+(b-t)/(1+(x/e)^h)",
        "doses",
        lambda d: [3 * d.size(), d.size() / 3, d.width(1e-4, 0.03), d.log(0.6, 2.5)],
    ),
    "gompertz": ("a*exp(-b*exp(-c*x))", "zero", lambda d: [d.size(), d.log(2, 30), d.rate(4, 12)]),
    "weibull": ("a*(1-exp(-(x/l)^k))", "zero", lambda d: [d.size(), d.width(0.2, 0.6), d.log(0.7, 5)]),
    "sine": ("a*sin(2*pi*x/p+f)+c", "offset", lambda d: [d.size(), d.width(0.08, 1), d.phase(), d.level()]),
    "damped sine": (
        "a*exp(-x/t)*cos(w*x+f)+c",
        "zero",
        lambda d: [d.size(), d.width(0.2, 1), d.rate(10, 70), d.phase(), d.level()],
    ),
    "two sines": (
        "a*sin(u*x+f)+b*sin(w*x+g)",
        "zero",
        lambda d: [d.size(), d.rate(6, 25), d.phase(), d.size(), d.rate(35, 70), d.phase()],
    ),
    "arrhenius": ("a*exp(-e/(8.314*x))", "kelvin", lambda d: [d.size(), 8.314 * d.start * d.log(5, 30)]),
    "two inputs": ("a*x^b*z^c", "positive", lambda d: [d.size(), d.even(0.2, 1.5), d.even(-1, 1.5)]),
    "inhibition": ("v*x/(k*(1+z/i)+x)", "zero", lambda d: [d.size(), d.width(0.05, 0.4), d.width(0.1, 0.6)]),
    "wave from afar": ("a*sin(w*x)+c", "kelvin", lambda d: [d.size(), d.rate(20, 70), d.level()]),
    "beats": ("a*sin(w*x+f)*cos(v*x)", "zero", lambda d: [d.size(), d.rate(30, 70), d.phase(), d.rate(4, 12)]),
    "lennard-jones": ("4*e*((s/x)^12-(s/x)^6)", "kelvin", lambda d: [d.size(), 1.02 * d.start]),
    "squared sine": ("a*sin(k*x+f)^2+c", "zero", lambda d: [d.size(), d.rate(4, 30), d.phase(), d.level()]),
}
# These were kept for scoring.
UNSEEN = {
    "stretched decay": (
        "a*exp(-(x/t)^b)+c",
        "zero",
        lambda d: [d.signed(), d.width(0.1, 0.35), d.even(0.6, 2), d.level()],
    ),
    "absorption": ("q*u/(u-k)*(exp(-k*x)-exp(-u*x))", "zero", lambda d: [d.size(), d.rate(12, 30), d.rate(1.5, 4)]),
    "log-normal": (
        "a/x*exp(-(log(x)-m)^2/(2*s^2))",
        "positive",
        lambda d: [d.size(), np.log(d.place(0.2, 0.5)), d.log(0.15, 0.6)],
    ),
    "tanh step": ("a*tanh((x-m)/w)+c", "offset", lambda d: [d.signed(), d.place(), d.width(0.04, 0.25), d.level()]),
    "atan step": ("a*atan(k*(x-m))+c", "offset", lambda d: [d.signed(), d.rate(5, 30), d.place(), d.level()]),
    "log dose": (
        "b+(t-b)/(1+10^((m-log10(x))*h))",
        "decades",
        lambda d: [d.size() / 3, 3 * d.size(), np.log10(d.width(1e-4, 0.03)), d.log(0.6, 2.5)],
    ),
    "richards": (
        "a/(1+exp(-k*(x-m)))^n",
        "offset",
        lambda d: [d.size(), d.rate(10, 25), d.place(0.35, 0.6), d.log(0.4, 2)],
    ),
    "substrate inhibition": ("v*x/(k+x+x^2/i)", "zero", lambda d: [d.size(), d.width(0.05, 0.2), d.width(0.2, 0.8)]),
    "gamma pulse": ("a*x^n*exp(-x/t)", "zero", lambda d: [d.size(), d.log(0.7, 4), d.width(0.05, 0.15)]),
    "resonance": (
        "a/sqrt((w^2-x^2)^2+(g*x)^2)",
        "positive",
        lambda d: [d.size(), d.place(0.3, 0.7), d.width(0.04, 0.2)],
    ),
    "planck": ("a/x^5/(exp(b/x)-1)", "positive", lambda d: [d.size(), d.width(1, 3)]),
    "shifted log": ("a*log(x+s)+c", "zero", lambda d: [d.signed(), d.width(0.01, 0.3), d.level()]),
    "broken stick": (
        "a*abs(x-m)+b*x+c",
        "offset",
        lambda d: [d.signed() / d.span, d.place(), d.signed() / d.span, d.level()],
    ),
    "seasons": (
        "a*cos(2*pi*(x-s)/p)+b*x+c",
        "offset",
        lambda d: [d.size(), d.place(), d.width(0.08, 0.4), 3 * d.signed() / d.span, d.level()],
    ),
    "chirp": ("a*sin(w*x+k*x^2+f)", "zero", lambda d: [d.size(), d.rate(8, 30), d.rate(2, 5) ** 2, d.phase()]),
    "peak on a decay": (
        "a*exp(-k*x)+h/(1+((x-m)/g)^2)",
        "zero",
        lambda d: [2 * d.size(), d.rate(1, 6), d.size(), d.place(), d.width(0.02, 0.08)],
    ),
    "three peaks": (
        "a*exp(-((x-l)/r)^2)+b*exp(-((x-m)/s)^2)+c*exp(-((x-n)/t)^2)",
        "offset",
        lambda d: [v for at in (0.15, 0.45, 0.75) for v in (d.size(), d.place(at, at + 0.1), d.width(0.04, 0.09))],
    ),
    "spot": (
        "h*exp(-((x-m)^2+(z-n)^2)/(2*w^2))+c",
        "offset",
        lambda d: [d.size(), d.place(), d.place(), d.width(0.12, 0.25), d.level()],
    ),
    "vogel": ("exp(a+b/(x-t))", "kelvin", lambda d: [np.log(d.size()), d.width(2, 5), d.start - d.width(1, 2)]),
}


class Planted(NamedTuple):
    formula: str
    columns: dict
    y: np.ndarray
    truth: dict

    def curve(self, theta):
        names = {**FUNCTIONS, **self.columns, **dict(zip(self.truth, theta, strict=True))}
        return eval(self.formula.replace("^", "**"), names)

    def least_squares(self):
        """The residual sum of squares at the bottom of the valley that holds the truth."""
        truth = np.array(list(self.truth.values()))
        units = np.where(truth == 0, self.y.std(), np.abs(truth))

        def residuals(move):
            return (self.curve(truth + move * units) - self.y) / self.y.std()

        found = least_squares(residuals, 0 * truth, x_scale="jac", method="lm", ftol=1e-13, xtol=1e-13, max_nfev=600)
        return 2 * found.cost * self.y.var()


def plant(family, rng):
    """40 to 400 rows, evenly spaced or scattered, with noise of 0.1% to 5% of the curve's own spread."""
    formula, layout, parameters = family
    dice = Dice(rng, layout)
    rows = int(dice.log(40, 400))
    shares = np.linspace(0, 1, rows) if rng.random() < 0.5 else rng.random(rows)
    if layout in ("doses", "decades"):
        shares = 10 ** (-6 * shares)
    if layout == "doses":
        shares[0] = 0
    words = dict.fromkeys(compile(formula.replace("^", "**"), "", "eval").co_names)
    columns = {"x": dice.start + dice.span * shares}
    if "z" in words:
        columns["z"] = dice.start + dice.span * rng.random(rows)
    names = [word for word in words if word not in FUNCTIONS and word not in columns]
    truth = dict(zip(names, map(float, parameters(dice)), strict=True))
    planted = Planted(formula, columns, np.empty(0), truth)
    exact = planted.curve(truth.values())
    return planted._replace(y=exact + rng.normal(0, exact.std() * dice.log(0.001, 0.05), rows))
