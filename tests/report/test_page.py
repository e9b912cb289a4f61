import os
import subprocess

import numpy as np
import pytest

from llc_dask.evaluation.mistakes import confident_mistakes, confused_pairs
from llc_dask.report.page import protocol_in_words
from tests.report.made_up import outcome_of, write_page

MARKUP = '"></script><img src=x onerror=alert(1)>'
NAMES = [MARKUP, "猫", "می‌خواهم", "caf\udce9"]
SHOWN = [*NAMES[:3], r"caf\xe9"]
CONFUSION = [[10, 0, 0, 0], [7, 2, 0, 1], [1, 0, 0, 0], [0, 0, 0, 0]]


def column(page, number):
    return page.locator(f"#classes td:nth-child({number})").all_text_contents()


def point_at(page, row, column, classes):
    cells = page.locator("#cells")
    side = cells.evaluate("cells => cells.getBoundingClientRect().width") / classes
    cells.hover(position={"x": (column + 0.5) * side, "y": (row + 0.5) * side})
    return page.inner_text("#tip").splitlines()


def test_names_stay_text_and_odd_classes_are_called_out(show, tmp_path):
    page = show(write_page(outcome_of(NAMES, CONFUSION, images=MARKUP), tmp_path))
    assert column(page, 2) == SHOWN
    assert page.locator("img[src=x]").count() == 0
    assert page.locator("#never-predicted bdi").all_text_contents() == [SHOWN[2]]
    assert (
        f"No test image, so not in the mean: {SHOWN[3]}."
        in page.locator(".first").all_inner_texts()
    )
    assert f"{MARKUP}/bad.png" in page.inner_text("#skipped")
    assert page.inner_text(".headline dd") == "40.0%"


def test_sorting_and_hover(show, tmp_path):
    page = show(write_page(outcome_of(NAMES, CONFUSION, splits=2), tmp_path))
    page.click("#classes button:text-is('Recall')")
    assert column(page, 6) == ["0.0%", "20.0%", "100.0%", "–"]
    page.click("#classes button:text-is('Recall')")
    assert column(page, 6) == ["100.0%", "20.0%", "0.0%", "–"]
    page.click("#classes button:text-is('Tested')")
    assert column(page, 4) == ["0", "2", "20", "20"]
    assert point_at(page, 1, 0, 4) == ["True: 猫", f"Predicted: {MARKUP}", "14 of 20 (70.0%)"]
    page.hover("h1")
    assert page.is_hidden("#tip")


def test_the_policy_stops_a_script_that_got_in(browser, tmp_path):
    html = write_page(outcome_of("ab", [[1, 0], [0, 1]]), tmp_path).read_text("utf-8")
    with browser.new_page(offline=True) as page:
        page.set_content(html.replace("<body>", "<body><script>document.title = 'ran'</script>"))
        assert page.title() == "photos · report"


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_the_command_survives_a_shell(show, tmp_path):
    outcome = outcome_of("ab", [[1, 0], [0, 1]], images="it's $HOME; <b>", out="o'\\ \"\udce9\t猫")
    line = show(write_page(outcome, tmp_path)).text_content("#command")
    printed = subprocess.check_output(["bash", "-c", rf"printf '%s\0' {line}"])
    assert os.fsdecode(printed).split("\0")[:-1] == outcome.job.command()


def test_257_classes_fit_and_can_be_told_apart(show, tmp_path):
    classes = [f"{number:03}.a-class-with-a-long-name" for number in range(257)]
    confusion = np.random.default_rng(0).multinomial(59, [1 / 257] * 257, size=257)
    report = write_page(outcome_of(classes, confusion), tmp_path)
    assert report.stat().st_size < 10_000_000
    true, predicted, count = point_at(show(report), 200, 256, 257)
    assert (true, predicted) == (f"True: {classes[200]}", f"Predicted: {classes[256]}")
    assert count.startswith(f"{confusion[200, 256]} of 59")


def test_two_classes_get_curves_and_every_headline_its_interval(show, tmp_path):
    page = show(write_page(outcome_of(NAMES[:2], [[15, 5], [2, 18]]), tmp_path))
    assert page.locator("#detection .chart").count() == 2
    assert "猫: area 0.825" in page.inner_text("#detection")
    assert page.locator("#coverage tbody tr").first.inner_text().split() == [
        "0.0",
        "100.0%",
        "82.5%",
    ]
    assert page.locator(".headline .interval").count() == 2


def test_mistakes_are_ranked_and_shown_once():
    outcome = outcome_of("abc", [[90, 10, 0], [0, 1, 3], [0, 0, 2]], splits=2)
    pairs = [(p.label, p.predicted, p.count, p.tested) for p in confused_pairs(outcome)]
    assert pairs == [("b", "c", 6, 8), ("a", "b", 20, 200)]
    assert [one.image.label for one in confident_mistakes(outcome)] == [*"bbb", *"a" * 10]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "30% were drawn at random to test. This is one split"),
        ({"test_fraction": 0.125, "splits": 3}, "12.5% were drawn"),
        ({"train_per_class": 15}, "15 were drawn at random to train on"),
        ({"train_per_class": 15, "test_per_class": 50}, "at most 50 of a class were tested"),
    ],
)
def test_the_protocol_in_words(options, words):
    assert words in protocol_in_words(outcome_of("ab", [[1, 0], [0, 1]], **options))


def test_an_outcome_shows_itself(show, tmp_path):
    outcome = outcome_of(NAMES, CONFUSION)
    assert repr(outcome) == "<Outcome: 4 classes, 40.0% mean per-class accuracy, in 'out'>"
    (tmp_path / "cell.html").write_text(outcome._repr_html_(), "utf-8-sig")
    page = show(tmp_path / "cell.html")
    assert (
        page.locator("td:first-child").all_text_contents() == SHOWN[2:0:-1]
    )  # not the perfect one
    assert "tested on none" in outcome_of("ab", [[0, 0], [0, 0]])._repr_html_()
