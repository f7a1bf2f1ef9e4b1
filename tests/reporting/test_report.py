"""The report, its site and its LaTeX, from a small folder of results."""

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
from matplotlib.figure import Figure

from browser import browser_page, needs_chromium
from plmlab.reporting.claims import Claim, judge, not_tested, without_remarks
from plmlab.reporting.contents import Contents, Exhibit
from plmlab.reporting.figures import plot_intervals
from plmlab.reporting.report import FINDINGS, OLD_RULE, Report, findings, read_claims, with_findings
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
        Claim(
            "It learns", None, 1.5, np.nan, np.nan, 1, "inconclusive", "gain.csv", "control", "too few seeds"
        ),
        Claim("It gains", 2.64, -0.4, -3.0, 2.8, 3, "inconclusive", "gain.csv", "primary", "underpowered"),
    ]
    frame = pd.DataFrame(claims).astype({"seeds": "Int64"})
    write_table(results / "claims.csv", frame.assign(study="cet", notebook="03_cet"))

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
        "Not run yet: 04_calibration.",
        "one in twenty",
        "(../../figures/cpu/all.png)",
        "| It scales (needs a GPU) | exploratory |  |  |  | not tested |  |",
        "| It learns | control |  | 1.5 | 1 | [inconclusive](gain.csv) | too few seeds |",
        r"| primary | 2.64 | −0.4 \[−3.0, 2.8\] | 3 | [inconclusive](gain.csv) | underpowered |",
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


def test_verdicts_are_counted_by_notebook_and_role(out):
    assert Report(out, "cpu", TITLES).count_verdicts().values.tolist() == [
        ["CET", "control", 0, 0, 1, 0],
        ["CET", "exploratory", 0, 0, 0, 1],
        ["CET", "primary", 0, 0, 1, 0],
    ]
    assert Report(out, "quick", TITLES).count_verdicts().empty


def test_a_lost_table_is_said_and_a_users_files_stay(out):
    results = out / "results" / "cpu"
    theirs = [results / "site" / "notes.html", results / "latex" / "thesis.tex"]
    for path in theirs:
        path.parent.mkdir()
        path.touch()
    (results / "gain.csv").unlink()
    assert "**Missing:** gain.csv" in write_all(out)[0]
    assert all(path.exists() for path in theirs)


def test_claims_of_the_first_release_open_and_are_said_to_follow_its_rule(out):
    path = out / "results" / "cpu" / "claims.csv"
    path.write_text(
        "study,claim,published,ours,low,high,seeds,verdict,table\ncet,Old,,2.5,1.5,3.5,1,supported,t.csv\n"
    )
    report = Report(out, "cpu", TITLES)
    text = report.write_markdown("all").read_text(encoding="utf-8")
    assert OLD_RULE in text
    assert r"| Old |  |  | 2.5 \[1.5, 3.5\] | 1 | [supported](t.csv) |  |" in text
    assert report.count_verdicts().values.tolist() == [["CET", "", 1, 0, 0, 0]]


def test_an_estimate_without_an_interval_is_a_hollow_dot():
    axes, rows = Figure().add_subplot(), np.arange(90.0).reshape(3, 30)
    plot_intervals(axes, {"three seeds": estimate(rows), "one": estimate(rows[:1])})
    (hollow,) = (line for line in axes.lines if line.get_markerfacecolor() == "white")
    assert hollow.get_xydata().tolist() == [[14.5, 1]]
    assert [bar[0, 1] for bar in axes.collections[0].get_segments()] == [0]


def test_columns_of_absent_intervals_are_left_out():
    table = pd.DataFrame({"gain": ["1.234"], "low": [""], "high": [""], "seeds": ["1"]})
    assert readable(table)[:2] == (["gain", "seeds"], [["1.23", "1"]])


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
        r"\caption{Rows $\le$ 5}",
        r"\label{tab:t}",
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


def test_a_long_latex_table_may_break_between_pages():
    latex = to_latex(pd.DataFrame({"row": [str(row) for row in range(50)]}), "Rows", "t")
    assert r"\begin{longtable}" in latex
    assert all(f"\n{row} \\\\" in latex for row in range(50))


def test_a_short_label_drops_only_the_remarks():
    noise = estimate(np.array([[-9.0, 9.0, -9.0, 9.0]]))
    claims = [judge("It gains (BLEU)", cells, table="t", published=0.1) for cells in ([], noise)]
    assert {without_remarks(claim.claim, claim.verdict) for claim in claims} == {"It gains (BLEU)"}


def test_findings_replace_only_their_block(out):
    claims = read_claims(out / "results" / "cpu")
    readme = with_findings("a\n<!-- findings -->\nold\n<!-- /findings -->\nb", claims)
    assert readme == f"a\n<!-- findings -->\n{findings(claims)}<!-- /findings -->\nb"
    row = r"| It gains | +2.64 | −0.40 \[−3.00, +2.80\] | **inconclusive**, underpowered | 2 inconclusive,"
    assert row in readme
    assert readme.count("has not run") == 4


@pytest.mark.parametrize(
    ("place", "assignments", "is_project", "rewritten"),
    [
        ("cpu", [], True, True),
        ("cpu", ["k=1"], True, False),
        ("cpu-2", [], True, False),
        ("cpu", [], False, False),
    ],
)
def test_only_the_cpu_profiles_own_results_reach_the_readme(out, place, assignments, is_project, rewritten):
    results = (out / "results" / "cpu").rename(out / "results" / place)
    copy = nbformat.v4.new_notebook(metadata={"plmlab": {"set": assignments}})
    nbformat.write(copy, results / "notebooks" / "03_cet.ipynb")
    (out / "notebooks" / ("profiles" if is_project else "other")).mkdir(parents=True)
    (out / "README.md").write_text("<!-- findings -->\n<!-- /findings -->")
    Report(out, place, TITLES).update_findings()
    assert ("It gains" in (out / "README.md").read_text()) == rewritten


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
