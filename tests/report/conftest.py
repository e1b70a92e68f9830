from html.parser import HTMLParser

import pytest

ALLOWED = "html head meta title style body header h1 h2 p dl div dt dd main figure img figcaption section"


class Page(HTMLParser):
    """The text of a page, which is checked to hold only plain elements and its own images."""

    def __init__(self, path):
        super().__init__()
        self.text, self.images = "", 0
        self.feed(path.read_text(encoding="utf-8"))
        self.body = self.text[self.text.rindex("}\n") + 1 :].strip()

    def handle_starttag(self, tag, attributes):
        assert tag in (*ALLOWED.split(), "table", "tr", "th", "td")
        assert dict(attributes).keys() <= {"lang", "charset", "name", "content", "class", "alt", "src"}
        if tag == "img":
            assert dict(attributes)["src"].startswith("data:image/png;base64,")
            self.images += 1

    def handle_data(self, data):
        self.text += data + "\n"


@pytest.fixture
def page_of(tmp_path):
    """Of a path, or of a report, which it writes."""

    def read(report):
        if not hasattr(report, "figures"):
            return Page(report)
        report.write(tmp_path / "page.html")
        page = Page(tmp_path / "page.html")
        assert page.images == len(report.figures)
        return page

    return read
