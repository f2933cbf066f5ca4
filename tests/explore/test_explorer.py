"""Keys are pressed in the running program, and θ is compared with fit's own steps or with the textbook's."""

import asyncio
import shlex

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitcli.explore.app import ExploreApp
from fitcli.explore.explorer import RULES, Explorer
from fitcli.explore.view import ExplorerView
from fitcli.options.commands import ExploreOptions
from fitcli.options.option import checked, declared
from fitcli.options.spec import Source
from fitcli.render.terminal.screen import Screen
from tests.support import SAMPLES, close, column

DECAY = "a*exp(-t/tau)+c"
# A file, the options of explore, and those of them that fit is given again.
MODELS = {
    "line": ("line.csv", {}, ""),
    "logistic": ("exams.csv", {"features": "hours"}, "-x hours"),
    "two of four terms": ("houses.csv", {"param": ["area", "intercept"]}, ""),
    "slope alone": ("line.csv", {"hold": "theta0=0"}, ""),
    "curve": ("cooling.csv", {"curve": DECAY, "param": ["tau", "c"]}, f"--curve {DECAY}"),
}


def explorer_of(name, **more):
    file, options, _ = MODELS[name]
    return Explorer(Source([str(SAMPLES / file)]), checked(declared(ExploreOptions), options | more))


def text_of(lines):
    return ["".join(text for text, _ in line) for line in lines]


def driven(explorer, script, size=(80, 24)):
    """What `script` returns, given the pilot of a running program."""

    async def run():
        async with ExploreApp(explorer, Screen(is_plain=True)).run_test(size=size) as pilot:
            return await script(pilot)

    return asyncio.run(run())


def on_view(pilot):
    (page,) = pilot.app.screen.children
    return [page.render_line(row).text for row in range(pilot.app.size.height)]


def pressed(explorer, keys, size=(80, 24)):
    """θ after each key, and the last screen."""

    async def script(pilot):
        thetas = []
        for key in keys.split():
            await pilot.press(key)
            thetas.append(explorer.theta)
        return np.array(thetas), "\n".join(on_view(pilot))

    return driven(explorer, script, size)


def trace(cli, name, options):
    file, _, model = MODELS[name]
    cli(f"fit {SAMPLES / file} {model} {options} --trace steps.csv --no-plot")
    return np.loadtxt("steps.csv", delimiter=",", skiprows=1, ndmin=2)[:, 2:]


@pytest.mark.parametrize(
    ("name", "keys", "options"),
    [
        ("line", "1", "--alpha 0.1"),
        ("line", "z", "--alpha 0.1 --no-scale"),
        ("line", "z plus plus minus", "--alpha 0.15 --no-scale"),
        ("line", "2", "--alpha 0.1 --batch-size 1"),
        ("line", "z 3", "--alpha 0.1 --no-scale --momentum 0.9"),
        ("logistic", "1", "--alpha 0.1"),
        ("logistic", "l", "--alpha 0.1 --loss squared"),
        ("logistic", "4", "--method newton"),
        ("slope alone", "z", "--alpha 0.1 --no-scale --hold theta0=0"),
    ],
)
def test_each_step_is_that_of_fit(cli, name, keys, options):
    thetas, _ = pressed(explorer_of(name, alpha=0.1), f"{keys} s s enter s")
    assert np.allclose(thetas[-4:], trace(cli, name, f"{options} --iters 4")[1:], rtol=1e-12, atol=0)


def test_a_curve_moves_only_the_chosen_parameters(cli):
    explorer = explorer_of("curve", alpha=0.1, init="5,30")
    thetas, screen = pressed(explorer, "s s s")
    fitted = cli.estimates(f"--curve {DECAY}", SAMPLES / "cooling.csv")[0]
    expected = trace(cli, "curve", f"--alpha 0.1 --hold a={fitted} --init tau=5,c=30 --iters 3")
    assert np.allclose(thetas, expected[1:], rtol=1e-9, atol=0) and "a held at 68.2369" in screen


@pytest.mark.parametrize("size", [(80, 24), (120, 40)])
def test_the_numbers_the_panels_and_the_keys_are_in_view(size):
    """From zeros, a step of 0.1 times the gradient (-3, -8) leads to (0.3, 0.8)."""
    _, screen = pressed(explorer_of("line", alpha=0.1, no_scale=True), "s", size)
    wanted = ["θ0 = 0.3   θ1 = 0.8   J = 0.805", "gradient = -1.1, -2.2", "step 1", "α = 0.1", "s step", "q quit"]
    assert [text for text in wanted if text not in screen] == []
    assert screen.count("┌") == screen.count("┘") == 2


def test_a_standardised_step_follows_the_gradient_that_is_shown():
    """With x standardised the bowl is round, about (mean of y, slope × SD of x) = (3, 0.8 √2.5)."""
    _, screen = pressed(explorer_of("line", alpha=0.5), "s")
    assert "standardised θ = 1.5, 0.6325" in screen and "standardised gradient = -1.5, -0.6325" in screen


def test_arrows_move_theta_and_other_keys_jump_and_reset():
    thetas, _ = pressed(explorer_of("line", no_scale=True), "right right up left down down d r 4 s")
    assert np.sign(np.diff(thetas[:6], axis=0, prepend=0)).tolist() == [
        [1, 0],
        [1, 0],
        [0, 1],
        [-1, 0],
        [0, -1],
        [0, -1],
    ]
    assert thetas[6:].tolist() == [close([1.4, 0.8]), [0, 0], [0, 0], close([1.4, 0.8])]


@pytest.mark.parametrize(("size", "options"), [((80, 24), {"no_scale": True}), ((120, 40), {})])
def test_a_click_on_the_minimum_of_any_map_moves_theta_there(size, options):
    explorer = explorer_of("line", **options)

    async def script(pilot):
        lines, ends = on_view(pilot), []
        stars = [(x, y) for y, line in enumerate(lines) for x in range(size[0]) if line[x] == "★" and "│" in line]
        for star in stars:
            await pilot.press("r")
            await pilot.click(offset=star)
            ends.append(explorer.theta.tolist())
        return ends

    assert driven(explorer, script, size) == [close([1.4, 0.8], abs=0.3)] * (1 if options else 2)


def test_it_plays_until_it_arrives():
    explorer = explorer_of("line", alpha=0.9)

    async def script(pilot):
        await pilot.press("space")
        while pilot.app.is_playing:
            await pilot.pause(0.02)
        return "\n".join(on_view(pilot))

    assert "at a minimum" in driven(explorer, script) and explorer.theta == close([1.4, 0.8], 1e-7)


def test_space_pauses_too():
    explorer = explorer_of("line", alpha=1e-6)

    async def script(pilot):
        await pilot.press("space", "space")
        steps = explorer.steps
        await pilot.pause(0.15)
        return explorer.steps - steps

    assert driven(explorer, script) == 0


@pytest.mark.parametrize("alpha", [30, 1e300])
def test_diverging_is_shown_and_reset_recovers(alpha):
    assert "diverged" in pressed(explorer_of("line", alpha=alpha), "s s s"[: 1 if alpha > 100 else 3])[1]
    thetas, _ = pressed(explorer_of("line", alpha=alpha), "s s s s s z l up s r")
    assert thetas[-1].tolist() == [0, 0]


ACTIONS = [
    *[("step",)] * 6,
    *(("choose", rule) for rule in RULES),
    *(("change_alpha", way) for way in (1, 0, -1)),
    *[("nudge", 1, 0), ("nudge", 0, -1), ("switch_scaling",), ("change_loss",), ("jump",), ("reset",)],
]


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=8)
@given(actions=st.lists(st.sampled_from(ACTIONS), min_size=4, max_size=14))
def test_the_options_repeat_any_session(cli, name, actions):
    explorer = explorer_of(name)
    for action, *arguments in actions:
        getattr(explorer, action)(*arguments)
    lines = text_of(ExplorerView(explorer, Screen(is_plain=True)).lines(80, 24, is_playing=False))
    file, _, model = MODELS[name]
    command, *options = explorer.command()
    found = cli(f"{command} {SAMPLES / file} {model} {shlex.join(options)} --format json").json
    assert len(lines) == 24
    if command == "cost":
        assert found["results"][0]["theta"] == explorer.theta.tolist()
    elif found["status"] != "diverged":
        assert column(found) == close(explorer.theta.tolist(), 1e-7, 1e-9)
    else:
        assert found["cost"] == close(explorer.cost)


@pytest.mark.parametrize("size", [(20, 5), (50, 14), (200, 60)])
def test_theta_is_in_view_in_any_window(size):
    assert "θ0 = " in pressed(explorer_of("logistic"), "s", size)[1]


def test_without_a_terminal_it_says_so(cli):
    assert "explore needs a terminal" in cli.error("explore", SAMPLES / "line.csv", 2)
