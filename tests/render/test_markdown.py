"""Markdown, as a CommonMark parser with GitHub's tables reads it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fitcli.render.markup import Markdown
from fitcli.render.terminal.screen import TableColumn
from tests.support import LINE, SAMPLES

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PLAIN = {"paragraph", "inline", "table", "thead", "tbody", "tr", "th", "td"}
names = st.text("ab1 .)-+=#|*_`<>[]()!&;~\\$:/\n", min_size=1, max_size=12).filter(lambda name: name.strip(" "))


def texts(markdown):
    """Of each paragraph and cell, which may hold nothing but text, in bold or not."""
    tokens = PARSER.parse(markdown)
    assert {token.type.rpartition("_")[0] or token.type for token in tokens} <= PLAIN
    runs = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for run in runs for child in run} <= {"text", "strong_open", "strong_close"}
    return ["".join(child.content for child in run) for run in runs]


@given(names, st.sampled_from(["", "bold"]))
def test_any_text_stays_text(name, style):
    page = Markdown()
    page.items([name], style=style)
    page.table([TableColumn(name, [name, name], is_text=True), TableColumn("n", ["1", "<2"])], marked=0)
    shown = name.replace("\n", "\\n").strip()
    assert texts(page.text()) == [shown, shown, "n", shown, "1", shown, "<2"]


def test_a_fit_keeps_every_column_and_its_names_whole(cli):
    name = "a|b *c* <i>" + "long" * 30
    cells = texts(cli("fit --format markdown", LINE.replace("x", name)).out)
    assert cells[:8] == [f"y = 1.4 + 0.8·{name}", "term", "estimate", "std error", "t", "p", "95% low", "95% high"]
    assert cells[15:17] == [name, "0.8"]


@pytest.mark.parametrize(
    ("command", "cell"),
    [
        ("fit -y y -x x --by set --anova", "III"),
        ("cost -y y -x x --theta 3,0.5 --theta 0,1 --where 'x < 6'", "(h - y)²"),
        ("sweep -y y -x x --param theta0 --param theta1", "θ0"),
        ("compare -y y -x x --degree 1,2", "degree=2"),
        ("predict model.json", "prediction"),
    ],
)
def test_every_command_gives_tables(cli, command, cell):
    cli("fit --save model.json", LINE)
    assert cell in texts(cli(f"{command} --format markdown", SAMPLES / "anscombe.csv").out)


def test_a_figure_is_linked(cli):
    assert cli("fit --format markdown --figure 'a (1).svg'", LINE).out.endswith("\n![](a%20%281%29.svg)\n")
