"""Reads the corpora of our two papers as their publishers lay them out: DUC, and the NYT's NITF.

Both are licensed, so the layouts come from their public descriptions.
"""

import collections
import html
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from lxml import etree

from tfsumm.data import rows
from tfsumm.data.formats import text_lines
from tfsumm.data.rows import Reading, Row, make_row
from tfsumm.errors import UserError

# A summary of DUC 2003 or 2004, as in D30001.P.10.T.A.APW19981016.0240. P says that it is of one
# document. A person's code is a letter, and a system's is a number.
_DUC_SUMMARY = re.compile(r"D\d+\.P\.\d+\.[A-Z]\.[A-Z]\.(.+?)(\.html)?")
_DUC_DOCUMENT = re.compile(r"[A-Z]{2,4}\d[\d-]*(\.\d+)?|.*\.sgml?")
_ILLUSTRATIONS = r"(?:; *(?:photo|graph|chart|map|table|drawing|diagram)s?)*(?: *\([SML]\))?$"
_FEWEST_WORDS = {"article": 16, "summary": 11}  # in Hua and Wang's study


def is_duc_summary(path: Path) -> bool:
    return bool(_DUC_SUMMARY.fullmatch(path.name)) or path.name == "perdocs"


def format_of(path: Path) -> str | None:
    """Returns `duc`, `duc_summary` or `nitf` for such a file. Their names alone do not tell."""
    if is_duc_summary(path):
        return "duc_summary"
    is_xml = path.suffix.lower() == ".xml"
    if not (is_xml or _DUC_DOCUMENT.fullmatch(path.name)) or not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(1024)
    if is_xml:
        return "nitf" if b"<nitf" in start else None
    return "duc" if re.search(rb"<DOC[ >]", start) else None


def duc_summaries(paths: Iterable[Path], encoding: str) -> dict[str, list[str]]:
    """Returns the people's summaries of each document, by its number."""
    summaries = collections.defaultdict(list)
    for path in paths:
        text = _whole(path, encoding)
        if named := _DUC_SUMMARY.fullmatch(path.name):
            lines = re.findall(r"(?s)<a href=[^>]*>(.*?)</a>", text) if named[2] else [text]
            summaries[named[1]].append(_plain(" ".join(lines)))
        else:  # DUC 2001 and 2002 keep a set's summaries in one file
            for number, summary in re.findall(r'DOCREF="\s*([^"\s]+)[^>]*>([^<]*)', text):
                summaries[number].append(_plain(summary))
    return summaries


def read_duc(path: Path, reading: Reading, summaries: Mapping[str, list[str]]) -> Iterator[Row]:
    if "summary" in reading.needs and not summaries:
        raise UserError(
            f"{path}: give the folder that holds both DUC's documents and its summaries"
        )
    for document in re.split(r"<DOC[ >]", _whole(path, reading.options.encoding))[1:]:
        stated = re.search(r"<DOCNO>\s*([^<\s]+)", document)
        number = stated[1] if stated else path.name
        body = "\n ".join(_bodies(document))
        paragraphs = re.split(r"</?P>" if "<P>" in body else r"\n(?=[ \t])", body)
        article = list(filter(None, map(_plain, paragraphs)))
        yield make_row(str(path), number, article, summaries.get(number, ()))


def _bodies(document: str) -> Iterator[str]:
    """Yields a document's text elements.

    Some newspapers put the lead paragraph in one of its own.
    """
    for tag in ("LEADPARA", "LP", "TEXT"):
        yield from (part.partition(f"</{tag}>")[0] for part in document.split(f"<{tag}>")[1:])


def _plain(markup: str) -> str:
    """Strips the markup. DUC writes its entities in capitals, and has a few of its own."""
    text = re.sub(r"</?[A-Z][^<>]*>", " ", markup).replace("&MD;", "—")
    text = re.sub(r"&(?:UR|LR|QL|QR|QC|HT);", " ", text)
    return " ".join(html.unescape(text).split())


def _whole(path: Path, encoding: str) -> str:
    if (text := text_lines.whole(path, encoding)) is None:
        raise rows.too_long(str(path))
    return text


def read_nitf(path: Path, reading: Reading) -> Iterator[Row]:
    """Reads one NYT article.

    The summary is the abstract, without its notes on illustrations and size.
    """
    if path.stat().st_size > text_lines.MAX_LINE:
        raise rows.too_long(str(path))
    try:
        parser = etree.XMLParser(resolve_entities=False, no_network=True)
        root = etree.fromstring(path.read_bytes(), parser)
    except etree.XMLSyntaxError as error:
        raise UserError(f"{path}: not a whole NITF file ({error})") from None

    def texts(query: str) -> list[str]:
        return [" ".join("".join(element.itertext()).split()) for element in root.xpath(query)]

    # In the corpus's first years, the text opens with a copy of its first paragraph.
    body = [text for text in texts("//block[@class='full_text']/p") if not text.startswith("LEAD:")]
    abstract = re.sub(_ILLUSTRATIONS, "", " ".join(texts("//abstract/p")))
    taxonomy = texts("//classifier[@type='taxonomic_classifier']")
    number = next(iter(root.xpath("//doc-id/@id-string")), path.stem)
    row = make_row(str(path), str(number), body, [abstract])
    record = {"id": row.id, "article": row.article, "summary": row.summary}
    record |= {"title": " ".join(texts("//hl1")), "taxonomy": "; ".join(taxonomy)}
    record["domain"] = _domain(taxonomy)
    is_long = all(len(str(record[part]).split()) >= n for part, n in _FEWEST_WORDS.items())
    wanted = reading.options.nyt_domain
    if not wanted or (wanted == record["domain"] and is_long):
        yield Row(row.id, row.article, row.references, cells=tuple(record.items()))


def _domain(taxonomy: list[str]) -> str:
    """Classifies an article as news or opinion by Hua and Wang's rule (2017, footnote 1), in which
    News comes first.
    """
    tags = {tag for classifier in taxonomy for tag in classifier.split("/")}
    is_opinion = tags & {"Opinion", "Editorial", "Editorials", "Features"}
    return "news" if "News" in tags else "opinion" if is_opinion else ""
