"""The report, its site and its LaTeX, from a small folder of results."""

import re
import shutil
from pathlib import Path

import matplotlib.image
import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from browser import browser_page, needs_chromium
from plmlab.reporting.claims import Claim, judge, not_tested, without_remarks
from plmlab.reporting.contents import Contents, Exhibit
from plmlab.reporting.report import FINDINGS, Report, findings, read_claims, with_findings
from plmlab.reporting.site import write_site
from plmlab.reporting.stats import estimate
from plmlab.reporting.tables import to_html, write_table
from plmlab.reporting.typeset import readable, to_latex, to_markdown

ROOT = Path(__file__).parents[2]
TITLES = {"03_cet": "CET", "04_calibration": "Calibration"}
AWKWARD = ["<b>x</b>", "$1 or $2", "a|b *c*", "=SUM(A1)", "007", "NA"]


@pytest.fixture
def out(tmp_path):
    results, figures = tmp_path / "results" / "cpu", tmp_path / "figures" / "cpu"
    table = pd.DataFrame({"label": AWKWARD, "ours": 51.234, "low": 49.0, "high": 53.456})
    write_table(results / "gain.csv", table.assign(setup="profile: cpu"))
    claims = [
        not_tested("It scales", "needs a GPU"),
        Claim("It gains (2 of 3 cells agree)", 2.64, -0.4, -3.0, 2.2, 3, "inconclusive", "gain.csv"),
    ]
    frame = pd.DataFrame(claims).astype({"seeds": "Int64"})
    write_table(results / "claims.csv", frame.assign(study="cet")[["study", *Claim._fields]])

    figures.mkdir(parents=True)
    for name in ("curves.png", "curves.pdf", "all.png"):
        matplotlib.image.imsave(figures / name, np.eye(2))
    exhibits = [
        Exhibit(kind=kind, name=name, caption="Accuracy (%)", stamp="profile: cpu")
        for kind, name in (("table", "gain"), ("figure", "curves"))
    ]
    cost = {"records": ["a", "b"], "seconds": 7200, "hardware": ["1 × CPU"]}
    Contents(notebook="03_cet", study="cet", exhibits=exhibits, deviations=["Smaller."], **cost).write(
        results
    )

    output = nbformat.v4.new_output("display_data", {"text/html": to_html(table)})
    cells = [
        nbformat.v4.new_markdown_cell(
            r"Take $x_1$. $$\begin{aligned} p &= \frac{1}{n} \mathcal{L} \end{aligned}$$"
        ),
        nbformat.v4.new_code_cell("lab.table()", outputs=[output]),
    ]
    document = nbformat.v4.new_notebook(cells=cells, metadata={"plmlab": {"set": ["dataset=my file.csv"]}})
    (results / "notebooks").mkdir()
    nbformat.write(document, results / "notebooks" / "03_cet.ipynb")
    return tmp_path


def write_all(out):
    report = Report(out, "cpu", TITLES)
    report.write_latex()
    text = report.write_markdown("all").read_text(encoding="utf-8")
    return text, write_site(report.results, report.titles)


def test_the_report_opens_with_the_claims_and_lists_what_is_missing(out):
    text, _ = write_all(out)
    in_order = [
        "Not run yet: Calibration.",
        "(../../figures/cpu/all.png)",
        "| It scales (needs a GPU) |  |  |  | not tested |",
        r"| 2.64 | −0.4 \[−3.0, 2.2\] | 3 | [inconclusive](gain.csv) |",
        "## CET",
        r"| 007 | 51.23 \[49.00, 53.46\] |",
        "(../../figures/cpu/curves.png)",
        "- Smaller.",
        "2 runs took 2.0 h on 1 × CPU.",
        "./run_all.sh --profile cpu --only 03_cet --set 'dataset=my file.csv'",
        "## Calibration\n\nThis notebook has not run",
    ]
    places = [text.index(part) for part in in_order]
    assert places == sorted(places)


def test_a_failed_run_and_a_lost_table_are_said(out):
    write_all(out)
    results = out / "results" / "cpu"
    (results / "gain.csv").unlink()
    (results / "notebooks" / "03_cet.failed.ipynb").touch()
    text, _ = write_all(out)
    assert "last run failed" in text
    assert "**Missing:** gain.csv" in text
    assert [path.name for path in (results / "latex").iterdir()] == ["claims.tex"]


@given(st.lists(st.text("ab 1_*`[]()<>|&;#$~\\!-\n", min_size=1).map("x{}".format), min_size=1))
def test_markdown_shows_any_text_as_it_is(texts):
    markdown = to_markdown(pd.DataFrame({"text": texts}))
    page = BeautifulSoup(MarkdownIt().enable(["table", "strikethrough"]).render(markdown), "html.parser")
    assert [cell.get_text() for cell in page.select("td")] == [" ".join(text.split()) for text in texts]


def test_only_numbers_are_rounded():
    table = pd.DataFrame(
        {"id": ["007", "1.10"], "n": ["5", ""], "x": ["1.0", "-0.001"], "p": ["0.0123", "0"]}
    )
    assert readable(table)[1] == [["007", "5", "1.00", "0.0123"], ["1.10", "", "0.00", "0.0000"]]


def test_latex_is_escaped():
    table = pd.DataFrame({"a_b": ["50% & $x^2", "[z]"], "gain": ["-1.234", ""]})
    assert to_latex(table, "Rows ≤ 5", "t").splitlines() == [
        r"\begin{table}",
        r"\centering",
        r"\caption{Rows $\le$ 5}\label{tab:t}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & gain \\",
        r"\midrule",
        r"50\% \& \$x\textasciicircum{}2 & $-$1.23 \\",
        r"{[}z{]} &  \\",
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]


@pytest.mark.parametrize(("words", "counts"), [(1, [36, 4]), (12, [18, 18, 4])])
def test_a_long_latex_table_continues_with_its_header_and_number(words, counts):
    table = pd.DataFrame({"claim": ["claim " * words] * 40, "row": [str(row) for row in range(40)]})
    latex = to_latex(table, "Claims", "t")
    floats = latex.split(r"\begin{table}")[1:]
    assert [part.count(r"\\") - 1 for part in floats] == counts
    assert re.findall(r"& (\d+) ", latex) == list(table["row"])
    assert all(r"claim & row \\" in part and r"\resizebox" in part for part in floats)
    assert (latex.count(r"\label"), latex.count(r"\addtocounter{table}{-1}")) == (1, len(counts) - 1)


def test_a_short_label_drops_only_the_remarks():
    noise = estimate(np.array([[-9.0, 9.0, -9.0, 9.0]]))
    claims = [judge("It gains (BLEU)", cells, table="t", published=0.1) for cells in ([], noise, [noise] * 2)]
    claims.append(Claim("It gains (BLEU)", verdict="supported"))
    assert {without_remarks(claim.claim, claim.verdict) for claim in claims} == {"It gains (BLEU)"}


def test_findings_replace_only_their_block(out):
    claims = read_claims(out / "results" / "cpu")
    readme = with_findings("a\n<!-- findings -->\nold\n<!-- /findings -->\nb", claims)
    assert readme == f"a\n<!-- findings -->\n{findings(claims)}<!-- /findings -->\nb"
    row = r"| It gains: **inconclusive** | +2.64 | −0.40 \[−3.00, +2.20\] | 1 inconclusive, 1 not tested |"
    assert row in readme
    assert readme.count("has not run") == 4


def test_the_readme_has_not_drifted_from_the_claims():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert FINDINGS.search(readme)
    assert with_findings(readme, read_claims(ROOT / "results" / "cpu")) == readme, (
        "./run_all.sh --profile cpu --only 08 updates it"
    )


@needs_chromium
def test_the_site_opens_offline_wherever_it_is_moved(out):
    site = shutil.move(write_all(out)[1].parent, out / "moved")
    with browser_page() as page:
        requested, failed = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("requestfailed", lambda request: failed.append(request.url))

        page.goto((site / "index.html").as_uri())
        assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)") == [2, 2]
        links = page.eval_on_selector_all("a", "all => all.map(link => link.getAttribute('href'))")
        assert "files/gain.tex" in links
        assert all((site / link).is_file() for link in links)
        assert set(AWKWARD) <= set(page.locator("td").all_inner_texts())

        page.get_by_role("link", name="executed notebook").click()
        page.locator(".MathJax_Display .mfrac").wait_for()
        assert page.locator(".MathJax").count() == 2
        assert set(AWKWARD) <= set(page.locator("td").all_inner_texts())
    blank = "about:blank"  # MathJax's placeholder font
    assert set(failed) <= {blank}
    assert all(url.startswith((site.as_uri(), blank)) for url in requested)
