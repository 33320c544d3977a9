"""Delimited text as people save it: the same table as a clean file, or a message that says why not."""

import csv
import io

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gbdtlr.logs.log import open_log
from gbdtlr.logs.options import ReadOptions
from gbdtlr.logs.request import MAX_COLUMNS, MAX_ROW_BYTES
from gbdtlr.runtime.errors import GbdtlrError

HEADER, BODY = "click,site,price\n", "1,12345e67,1.5\n0,00001005,NA\n0,,20\n"
CLEAN = HEADER + BODY
TABLE = {"click": ["1", "0", "0"], "site": ["12345e67", "00001005", ""], "price": ["1.5", "NA", "20"]}
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())


def third_line(line):
    return CLEAN.replace("0,00001005", line + "0,00001005")


FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN[:-1],
    "blank lines": "\n\n" + third_line("\n   \n") + "\n\n",
    "bare separators": ",,\n" + third_line(",,\n,\n , ,,,\n") + ",,\n",
    "spaces": CLEAN.replace(",", " , "),
    "upper case": HEADER.upper() + BODY,
    "quotes": QUOTED,
    "spaces and quotes": QUOTED.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator on header": HEADER.replace("\n", ",\n") + BODY,
    "index": "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "header again": third_line(HEADER),
    "header again with bom": third_line("\ufeff" + QUOTED.partition("\n")[0].upper() + "\n"),
    "title": "Clicks in March\n\n" + CLEAN,
    "padded title": "Clicks in March,,\n,,\n" + CLEAN,
    "hive": CLEAN.replace(",", "\x01"),
    "colons": CLEAN.replace(",", "::"),
    "quoted colons": QUOTED.replace(",", "::"),
    "one space": CLEAN.replace(",", " "),
    "comment": "# exported on Monday, by hand\n" + CLEAN,
    "row names": '"click","site","price"\n'
    + "".join(f'"{i}",{row}\n' for i, row in enumerate(BODY.split(), 1)),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
}


@pytest.mark.parametrize("known", [(), ("click",)])
@pytest.mark.parametrize("chunk_bytes", [7, 1 << 24])
@pytest.mark.parametrize("form", FORMS)
def test_reads_as_a_clean_file(read, write, form, chunk_bytes, known):
    assert read(write(FORMS[form]), known=known, chunk_bytes=chunk_bytes) == TABLE


FAULTS = {
    "short": (third_line("1,x\n"), "log.csv, line 3: expected 3 cells, found 2.*'price'"),
    "long": (third_line("\r\n1,x,2,3\n"), "line 4: expected 3 cells, found 4"),
    "all long": (HEADER + "1,a,2,3\n0,b,2,3\n", "line 2: expected 3 cells, found 4"),
    "open quote": (third_line('1,"x,2\n'), "line 3, column 'site': a quote"),
    "open quote in the first row": (HEADER + '1,"x,2\n' + BODY, "line 2.*a quote"),
    "open quote in the last cell": (CLEAN + '1,x,"2', "line 5, column 'price': a quote"),
    "quote closed by another": (third_line('1,"x,2\n0,"y",3\n'), "line 3, column 'site': a quote"),
    "duplicate names": ("click,a,a\n1,2,3\n", "line 1: columns 2 and 3 are both named 'a'"),
    "empty": ("", "no rows"),
    "header only": (HEADER + ",,\n", "no rows"),
    "totals": (CLEAN + "Total,,21.5\n", "line 5: 'Total' starts a row of totals"),
    "short totals": (CLEAN + "Total,21.5\n\n", "row of totals"),
    "reordered header": (third_line("site,click,price\n"), "line 3: the header comes again"),
    "not utf-8": (third_line("1,广告,2\n").encode("gbk"), "line 3.*encoding="),
    "header not utf-8": (CLEAN.replace("site", "广告").encode("gbk"), "line 1.*encoding="),
    "utf-16": (CLEAN.encode("utf-16"), "encoding='utf-16'"),
    "binary": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary file"),
    "tar": (b"log.csv".ljust(257, b"\0") + b"ustar\0", "tar archive. Unpack"),
    "old spreadsheet": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "spreadsheet"),
    "no header": (BODY, "no column names, so 'click'"),
}


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 24])
@pytest.mark.parametrize("fault", FAULTS)
def test_names_the_fault(read, write, fault, chunk_bytes):
    content, message = FAULTS[fault]
    with pytest.raises(GbdtlrError, match=message):
        read(write(content), known=["click"], chunk_bytes=chunk_bytes)


@pytest.mark.parametrize("chunk_bytes", [7, 100, 1 << 24])
@pytest.mark.parametrize(
    "queries", [{50: '"cheap tv'}, {50: '"cheap tv', 250: 'tv 55"'}, {0: '"a', 299: '"b'}]
)
def test_a_stray_quote_in_tabs_is_text(read, write, queries, chunk_bytes):
    cells = [queries.get(row, "tv") for row in range(300)]
    for line, header in (("1\t{}\n", "click\tquery\n"), ("{}\t1\n", "query\tclick\n")):
        path = write(header + "".join(map(line.format, cells)))
        assert read(path, known=["click"], chunk_bytes=chunk_bytes)["query"] == cells


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 24])
def test_sparks_escapes_are_told_from_a_path(read, write, chunk_bytes):
    spark = 'a,b\n1,"tv 55\\", black"\n\\N,"say \\"hi\\""\n2,"x\\\\\\"\ny"\n'
    expected = {"a": ["1", "\\N", "2"], "b": ['tv 55", black', 'say "hi"', 'x\\"\ny']}
    assert read(write(spark), chunk_bytes=chunk_bytes) == expected
    assert read(write('a,b\n"C:\\dir\\","x"\n'), chunk_bytes=chunk_bytes) == {"a": ["C:\\dir\\"], "b": ["x"]}


def test_limits(read, write):
    with pytest.raises(GbdtlrError, match="the limit is 10,000"):
        read(write(",".join(f"c{i}" for i in range(MAX_COLUMNS + 1)) + "\n1\n"))
    for cell in ("x" * MAX_ROW_BYTES, '"' + "xxxxxxx\n" * (MAX_ROW_BYTES // 7) + '"'):
        for chunk_bytes in (1 << 16, 1 << 24):
            with pytest.raises(GbdtlrError, match=r"line 30002: .* over the limit"):
                read(write(HEADER + BODY * 10_000 + f"1,{cell},2\n"), chunk_bytes=chunk_bytes)


def test_options(read, write):
    chinese = CLEAN.replace("12345e67", "广告")
    for encoding in ("gbk", "utf-16"):
        assert read(write(chinese.encode(encoding)), options={"encoding": encoding})["site"][0] == "广告"
    with pytest.raises(GbdtlrError, match="encoding="):
        read(write(chinese), options={"encoding": "ascii"})
    assert read(write("1,2,3\n4,5,6\n" + CLEAN), options={"skip_rows": 2}) == TABLE
    assert read(write(CLEAN.replace(",", "\x01")), options={"separator": "\x01"}) == TABLE
    assert read(write("7,8\n1,2\n"), options={"header": True}) == {"7": ["1"], "8": ["2"]}
    assert read(write("a,b\n1,2\n"), options={"header": False}) == {"1": ["a", "1"], "2": ["b", "2"]}
    for bad in ({"encoding": "zip"}, {"separator": "tabs"}, {"decimal": ";"}, {"skip_rows": -1}):
        with pytest.raises(GbdtlrError, match=f"{next(iter(bad))}="):
            ReadOptions(**bad)


def test_names(write):
    log = open_log(write('Click ,"a,b:[c]",广告,x,X\n1,2,3,4,5\n'))
    assert log.columns == ("Click", "a,b:[c]", "广告", "x", "X")
    assert [log.find(name) for name in (" click", "X", "y")] == ["Click", "X", None]
    with pytest.raises(GbdtlrError, match="Did you mean 'Click'"):
        log.require("clik")


def test_a_row_is_blank_only_if_unread_columns_are_too(read, batches, write):
    path = write(third_line(",,\nclick,x,1\n"))
    assert read(path, ["site"]) == {"site": ["12345e67", "x", "00001005", ""]}
    assert batches(path, [])[0].rows == 4


def test_a_late_value_in_a_nameless_column_is_not_lost(read, write):
    with pytest.raises(GbdtlrError, match="line 302, column 3: 'x'"):
        read(write("a,b,\n" + "1,2,\n" * 300 + "1,2,x\n"))


def test_a_category_called_total_is_not_a_totals_row(read, write):
    assert read(write("brand,click\nTotal,0\nShell,1\nTotal,1\n"))["click"] == ["0", "1", "1"]


def test_a_known_name_finds_the_header_but_a_value_does_not(read, write):
    assert read(write("Outcome,Where,Cost\n" + CLEAN), known=["click"]) == TABLE
    assert list(read(write("event,bought\nclick,no\nview,yes\n"), known=["click"])) == ["event", "bought"]


def test_headerless(read, write):
    model = {"known": ["1", "2", "3"], "optional": ["1"]}
    assert read(write("1,a,5\n0,b,6\n"), known=["1"]) == {"1": ["1", "0"], "2": ["a", "b"], "3": ["5", "6"]}
    assert list(read(write("1,a,5\n"), **model)) == ["1", "2", "3"]
    assert read(write("a\t5\n"), **model) == {"2": ["a"], "3": ["5"]}
    assert read(write("yes,a\nno,b\n"), known=["1"])["1"] == ["yes", "no"]
    assert list(read(write("1,a,5,\n0,b,6,\n"), known=["1"])) == ["1", "2", "3"]
    assert list(read(write("a,5,\n" * 30), **model)) == ["2", "3"]
    assert read(write("0,1,2\n1,a,5\n"), known=["0"]) == {"0": ["1"], "1": ["a"], "2": ["5"]}
    with pytest.raises(GbdtlrError, match="expects 3, or 2 without the label"):
        read(write("1,a,5,6\n"), **model)
    with pytest.raises(GbdtlrError, match="the first file has 3"):
        read([write("1,a,5\n", "a"), write("1,a,5,6\n", "b")], known=["1"])


CELLS = st.text(alphabet='ab7 ,;|\t"\n\r广', max_size=6).map(lambda text: text.replace("7", "x7"))


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, st.booleans()), min_size=1, max_size=25),
    separator=st.sampled_from(",;|\t"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    filler=st.sampled_from([[], ["", "", ""], ["a", "click", "b"]]),
    bom=st.booleans(),
    chunk_bytes=st.sampled_from([1, 5, 30, 1 << 24]),
)
def test_random_dialects(batches, tmp_path_factory, rows, separator, end, quoting, filler, bom, chunk_bytes):
    # Lines that are each a whole row of tabs are rows, whatever their quotes.
    assume(separator != "\t" or not any("\t" in a + b and {"\n", "\r"} & set(a + b) for a, b, _ in rows))

    def line(cells):
        out = io.StringIO()
        csv.writer(out, delimiter=separator, quoting=quoting).writerow(cells)
        return out.getvalue()[:-2] + end

    text, lines = "\ufeff" * bom + line(["a", "click", "b"]), []
    for number, (a, b, gap) in enumerate(rows):
        text += line(filler) * gap
        lines.append(len(text.encode().splitlines()) + 1)
        text += line([a, number, b])
    path = tmp_path_factory.getbasetemp() / "random.csv"
    path.write_bytes(text.encode())
    found = batches(path, ["b", "a"], known=["click"], chunk_bytes=chunk_bytes)
    cells = [(row["a"].strip(), row["b"].strip()) for batch in found for row in batch.table.to_pylist()]
    assert cells == [(a.strip(), b.strip()) for a, b, _ in rows]
    places = [batch.where(row) for batch in found for row in range(batch.rows)]
    assert places == [f"{path}, line {number}" for number in lines]
