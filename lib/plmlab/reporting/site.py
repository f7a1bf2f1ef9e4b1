"""The report and the executed notebooks as web pages that open offline: `results/<profile>/site/`."""

import html
import shutil
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import nbformat
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from nbconvert import HTMLExporter
from pygments.formatters import HtmlFormatter

from plmlab.files import write_text

PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="stylesheet" href="site.css">
{scripts}</head>
<body>
<nav>{links}</nav>
<main>
{body}
</main>
</body>
</html>
"""
# A local copy, where nbconvert's own page would load MathJax from the internet.
MATHJAX = r"""<script type="text/x-mathjax-config">
MathJax.Hub.Config({
  tex2jax: {inlineMath: [["$", "$"]], processEscapes: true, ignoreClass: "tex2jax_ignore|mathjax_ignore"},
  "HTML-CSS": {availableFonts: [], preferredFont: null, webFont: "STIX-Web", imageFont: null},
  messageStyle: "none", showMathMenu: false
});
</script>
<script src="mathjax/MathJax.js?config=TeX-AMS-MML_HTMLorMML-full,Safe"></script>
"""


def write_site(results: Path, titles: Mapping[str, str]) -> Path:
    """Make the site from `README.md` and the executed notebooks in `titles`. Returns its first page."""
    site = results / "site"
    unused = shutil.ignore_patterns("a11y", "localization", "SVG")
    shutil.copytree(
        str(files("jupyter_server_mathjax") / "static"), site / "mathjax", ignore=unused, dirs_exist_ok=True
    )
    style = Path(__file__).with_name("site.css").read_text(encoding="utf-8")
    write_text(site / "site.css", style + HtmlFormatter().get_style_defs(".highlight"))

    executed = {name: results / "notebooks" / f"{name}.ipynb" for name in titles}
    pages = {"index": "Report"} | {name: titles[name] for name, path in executed.items() if path.exists()}
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    for name, title in pages.items():
        if name == "index":
            report = (results / "README.md").read_text(encoding="utf-8")
            body = MarkdownIt("commonmark", {"html": False}).enable("table").render(report)
        else:
            document = nbformat.read(executed[name], as_version=4)
            body = _with_folds(exporter.from_notebook_node(document)[0], document)
        page = PAGE.format(
            title=html.escape(f"{title}: plmlab, {results.name}"),
            scripts="" if name == "index" else MATHJAX,
            links="".join(_link(other, text, current=other == name) for other, text in pages.items()),
            body=_with_local_links(body, results, pages),
        )
        write_text(site / f"{name}.html", page)
    return site / "index.html"


def _with_folds(body: str, document: nbformat.NotebookNode) -> str:
    """Code that JupyterLab shows folded is folded here too, under its first line."""
    soup = BeautifulSoup(body, "html.parser")
    cells = [cell for cell in document.cells if cell.cell_type == "code"]
    for cell, code in zip(cells, soup.select(".code_cell > .input"), strict=True):
        if cell.metadata.get("jupyter", {}).get("source_hidden"):
            summary = soup.new_tag("summary", string=cell.source.partition("\n")[0].lstrip("# "))
            code.wrap(soup.new_tag("details")).insert(0, summary)
    return str(soup)


def _link(page: str, title: str, *, current: bool) -> str:
    mark = ' aria-current="page"' if current else ""
    return f'<a href="{quote(page)}.html"{mark}>{html.escape(title)}</a>'


def _with_local_links(body: str, results: Path, pages: Mapping[str, str]) -> str:
    """Copy in the tables and figures that a page points at, so that the folder can be moved."""
    folders = (results.resolve(), (results.parents[1] / "figures" / results.name).resolve())
    soup = BeautifulSoup(body, "html.parser")
    for tag in soup.select("a[href], img[src]"):
        attribute = "href" if tag.name == "a" else "src"
        address = urlsplit(str(tag[attribute]))
        if address.scheme or address.netloc or not address.path:
            continue
        target = (results / unquote(address.path)).resolve()
        if target.suffix == ".ipynb" and target.stem in pages:
            tag[attribute] = f"{quote(target.stem)}.html"
        elif target.is_file() and any(map(target.is_relative_to, folders)):
            (results / "site" / "files").mkdir(exist_ok=True)
            shutil.copyfile(target, results / "site" / "files" / target.name)
            tag[attribute] = f"files/{quote(target.name)}"
        elif tag.name == "a":
            tag.unwrap()  # it points into the checkout, which the site leaves behind
    return str(soup)
