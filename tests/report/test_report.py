import base64
import io
import os
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest

import lissom
from tests.storage.kinds import FIXTURES, KINDS

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
NAME, LEVELS = "<b>dose</b> & $1$", ["<script>document.title='run'</script>", '"><i>é', "$\\x$"]
TAGS = {
    *("html", "head", "meta", "title", "style", "body", "header", "main", "section", "footer"),
    *("h1", "h2", "h4", "p", "ul", "li", "img", "dl", "dt", "dd"),
    *("table", "tbody", "tr", "th", "td"),
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.pictures, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            data = dict(attributes)["src"].removeprefix("data:image/png;base64,")
            self.pictures.append(plt.imread(io.BytesIO(base64.b64decode(data, validate=True))))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def page_of(tmp_path):
    def write(fit):
        fit.report(tmp_path / "report.html")
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return write


def awkward_fit():
    random = np.random.default_rng(0)
    x, noise = random.uniform(size=(2, 300))
    y = np.sin(6 * x) + random.normal(scale=0.2, size=300)
    data = {NAME: x, "noise": noise, "group": LEVELS * 100, "y": y}
    return lissom.gam(f"y ~ s(`{NAME}`) + s(noise) + group", data)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_saved_fit_has_a_report(kind, page_of):
    fit, open_before = lissom.load(FIXTURES / f"{kind}.lissom"), plt.get_fignums()
    page = page_of(fit)
    assert fit.summary().title in page.text and page.pictures and page.tags <= TAGS
    assert plt.get_fignums() == open_before


def test_an_additive_report_has_findings_and_diagnostics_unless_it_was_loaded(page_of, tmp_path):
    fit = awkward_fit()
    page = page_of(fit)
    assert "strong evidence that s(" in page.text and "s(noise) shows no clear effect" in page.text
    assert len(page.pictures) == 2 and all(line in page.text for line in fit.diagnose().advice)
    assert all(text in page.text for text in (NAME, *LEVELS[:1])) and page.tags <= TAGS
    fit.save(tmp_path / "model")
    loaded = page_of(lissom.load(tmp_path / "model"))
    assert len(loaded.pictures) == 1 and "holds no rows" in loaded.text


def test_fits_at_the_extremes(page_of):
    x = np.arange(40.0)
    assert len(page_of(lissom.gam("y ~ 1", {"y": x})).pictures) == 2
    assert "through every row" in page_of(lissom.smoothing_spline(x, np.sin(x), lam=0)).text
    assert "through every row" in page_of(lissom.loess(x, np.full(40, 3.0), span=0.5)).text
    assert "too few rows" in page_of(lissom.smoothing_spline(x[:5], np.sin(x[:5]))).text


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("none", "found nothing"),
        ("spread", "more widely"),
        ("stiff", "too smooth"),
        ("spike", "mistakes"),
    ],
)
def test_a_smoothers_diagnostics_name_what_is_wrong(fault, words, page_of):
    random = np.random.default_rng(0)
    x = random.uniform(size=500)
    y = np.sin(12 * x) + random.normal(scale=0.5 * x if fault == "spread" else 0.2, size=500)
    y[0] += 5 * (fault == "spike")
    assert words in page_of(lissom.smoothing_spline(x, y, df=3 if fault == "stiff" else None)).text


@pytest.mark.skipif(BROWSER is None, reason="needs chromium on the PATH")
def test_in_a_browser(tmp_path):
    awkward_fit().report(tmp_path / "report.html")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]

    def browse(*more):
        command = [BROWSER, *flags, *more, (tmp_path / "report.html").as_uri()]
        return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout

    html = browse("--dump-dom").decode()
    page = Page(html)
    assert "<title>Generalized additive model</title>" in html
    assert page.tags <= TAGS and NAME in page.text and LEVELS[0] in page.text
    browse(f"--screenshot={tmp_path / 'shot.png'}", "--window-size=1000,1200")
    # Only a term plot's band has this pale blue, so the embedded picture was drawn.
    band = np.abs(plt.imread(tmp_path / "shot.png")[..., :3] * 255 - (210, 223, 238)).max(axis=2)
    assert np.count_nonzero(band < 3) > 2000
