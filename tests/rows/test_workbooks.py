"""Workbooks are read as their sheets show them, and written with text as text."""

import subprocess
import sys
import tracemalloc
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest
from openpyxl.comments import Comment
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.xml.constants import ARC_CONTENT_TYPES, SHARED_STRINGS

from vagusmaker.errors import BadInput
from vagusmaker.tables import workbook, workbook_writer
from vagusmaker.tables.reader import read_table
from vagusmaker.tables.writer import Style, check_output, write_records
from vagusmaker.tables.written import read_written

SHEET = "xl/worksheets/sheet1.xml"
MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
MOMENT = datetime(2024, 3, 5, 14, 7, 9)

# A value, its format, what the sheet shows, and its plain form.
CELLS = [
    (12.0, "General", "12", "12"),
    (-0.1 - 0.2, "General", "-0.3", "-0.3"),
    (100.1 - 100, "General", "0.1", "0.1"),
    (10000000000.25, "General", "10000000000.25", "10000000000.25"),
    (1234567890123456, "General", "1234567890123456", "1234567890123456"),
    (1.23456789012345e18, "0.00E+00", "1234567890123450000", "1234567890123450000"),
    (1e-7, "@", "0.0000001", "0.0000001"),
    (501, "00000", "00501", "501"),
    (12345678, "000-00-0000", "012-34-5678", "12345678"),
    (2125551234, "[<=9999999]###-####;(###) ###-####", "(212) 555-1234", "2125551234"),
    (0.1255, "0.0%", "12.6%", "0.1255"),
    (1.005, "0.00", "1.01", "1.005"),
    (-0.001, "0.00", "0.00", "-0.001"),
    (0.5, "#.0#", ".5", "0.5"),
    (-1234.5, '"$"#,##0.00', "-$1,234.50", "-1234.5"),
    (-1234.5, "#,##0.00_);[Red](#,##0.00)", "(1,234.50)", "-1234.5"),
    (1234.5, r"#,##0.00\ [$€-407]", "1,234.50 €", "1234.5"),
    (0, r'_(* #,##0_);_(* \(#,##0\);_(* "-"_);_(@_)', "-", "0"),
    (2500000, '0.0,," m"', "2.5 m", "2500000"),
    (3, 'General" days"', "3 days", "3"),
    (1.5, "# ?/?", "1.5", "1.5"),
    (True, "General", "TRUE", "true"),
    ("#N/A", "General", "#N/A", "#N/A"),
    (MOMENT.date(), "mm-dd-yy", "2024-03-05", "2024-03-05"),
    (MOMENT.date(), "dd.mm.yyyy;@", "05.03.2024", "2024-03-05"),
    (MOMENT.date(), "ddd, d mmmm yy", "Tue, 5 March 24", "2024-03-05"),
    (MOMENT.date(), r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy", "2024-03-05", "2024-03-05"),
    (MOMENT, "m/d/yy h:mm", "2024-03-05 14:07", "2024-03-05T14:07:09"),
    (MOMENT, "m/d/yyyy h:mm:ss AM/PM", "3/5/2024 2:07:09 PM", "2024-03-05T14:07:09"),
    (time(0, 5, 3, 250000), "mm:ss.00", "05:03.25", "00:05:03.250"),
    (timedelta(hours=36, minutes=5), "[h]:mm", "36:05", "36:05:00"),
    (1e9, "yyyy-mm-dd", "1000000000", "1000000000"),
]


@pytest.fixture
def book(tmp_path):
    def book(hidden=(), **sheets):
        made = openpyxl.Workbook()
        made.remove(made.active)
        for name, rows in sheets.items():
            sheet = made.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
        made.save(tmp_path / "in.xlsx")
        return tmp_path / "in.xlsx"

    return book


@pytest.fixture
def raw_book(book):
    """A workbook with the column `text`, whose other rows and shared texts are given as XML."""

    def raw_book(rows, shared="", prolog=""):
        path = book(Data=[["text"]])
        with ZipFile(path) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        parts[SHEET] = prolog.encode() + parts[SHEET].replace(b"</sheetData>", f"{rows}</sheetData>".encode())
        parts["xl/sharedStrings.xml"] = f"<sst {MAIN}><si><t>text</t></si>{shared}</sst>"
        listed = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
        parts[ARC_CONTENT_TYPES] = parts[ARC_CONTENT_TYPES].replace(b"</Types>", listed.encode())
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            for name, content in parts.items():
                archive.writestr(name, content)
        return path

    return raw_book


def texts(path, **options):
    return [text for (text,) in read_table(path, ["text"], **options).select(["text"])]


@pytest.mark.parametrize("mac_dates", [False, True])
def test_cells_are_what_the_sheet_shows_or_else_plain(tmp_path, mac_dates):
    made = openpyxl.Workbook()
    if mac_dates:
        made.epoch = CALENDAR_MAC_1904
    made.active.append(["text"])
    for row, (value, code, _, _) in enumerate(CELLS, 2):
        made.active.cell(row, 1, value).number_format = code
    made.save(tmp_path / "in.xlsm")
    assert texts(tmp_path / "in.xlsm") == [cell[2] for cell in CELLS]
    assert texts(tmp_path / "in.xlsm", iso_dates=True) == [cell[3] for cell in CELLS]


def test_titles_and_blank_rows_are_treated_as_in_csv(book):
    rows = [
        ["Report", "=TODAY()"],
        [],
        ["id", "Text"],
        [1, "a"],
        [],
        [" "],
        ["id", "Text"],
        [2],
        [3, "c", None, "x"],
    ]
    table = read_table(book(Data=rows), ["text"])
    assert (table.columns, table.style) == (("id", "Text", "", ""), Style(",", True))
    assert list(table) == [["1", "a", "", ""], ["2", "", "", ""], ["3", "c", "", "x"]]
    assert texts(book(Data=[["text"], ["a"], [], ["b"], []])) == ["a", "", "b"]
    assert texts(book(Data=[["text"], ["a"], ["b"]]), limit=1) == ["a"]


def test_the_sheet_is_found_by_its_columns_or_its_name(book):
    path = book(["Old"], Notes=[["read me"]], Old=[["text"], ["old"]], March=[["text"], ["new"]])
    assert (texts(path), texts(path, sheet="old")) == (["new"], ["old"])
    with pytest.raises(BadInput, match="no sheet 'Marhc'; did you mean 'March'"):
        texts(path, sheet="Marhc")
    with pytest.raises(BadInput, match=r"2 sheets: 'A', 'B'; .*`sheet: 'A'`"):
        texts(book(A=[["text"], ["a"]], B=[["text"], ["b"]]))
    with pytest.raises(BadInput, match="sheet 'B' has no column 'text'; did you mean 'txet'"):
        read_table(book(A=[], B=[["id", "txet"], [1, "b"]]), ["id", "text"])


def test_a_key_for_another_kind_of_file_is_refused(book, save):
    with pytest.raises(BadInput, match="remove the key `encoding`"):
        texts(book(A=[["text"], ["a"]]), encoding="cp1252")
    with pytest.raises(BadInput, match="remove the key `sheet`"):
        texts(save("a.csv", "text\na\n"), sheet="A")


def test_formulas_give_their_saved_values_and_text_is_unescaped(raw_book):
    cells = [
        "<c><f>1+1</f><v>2</v></c>",
        '<c t="str"><f>""</f><v></v></c>',
        '<c t="s"><v>1</v></c>',
        '<c t="s"><v>2</v></c>',
        '<c t="d"><v>2024-03-05T00:00:00</v></c>',
    ]
    shared = "<si><r><t>a</t></r><r><t>b</t></r><rPh><t>c</t></rPh></si><si><t>x005F_ _x005F_x0041__x0007_!</t></si>"
    path = raw_book("".join(f"<row>{cell}</row>" for cell in cells), shared)
    assert texts(path) == ["2", "", "ab", "x005F_ _x0041_\a!", "2024-03-05"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("<row><c><f>1+1</f></c></row>", "cell A2: the formula has no saved value"),
        ("<row><c><f>1+1</f><v/></c></row>", "no saved value"),
        ("<row><c><f>1+1</f><v>0</v></c></row>", "no saved value"),
        ('<row r="99999999999"><c><v>1</v></c></row>', "is damaged"),
        ('<row><c t="s"><v>9</v></c></row>', "is damaged"),
        ("<row><c><v>1</v></row>", "is damaged"),
        ('<row><c r="XFD2"><v>1</v></c></row>', "over 2,000 columns"),
        pytest.param(f'<row><c t="str"><v>{"x" * 100_001}</v></c></row>', "row 2: a cell is over", id="cell"),
        pytest.param("<row/>" * 3_000_000, "unpacks to too much", id="bomb"),
    ],
)
def test_a_faulty_sheet_is_refused(raw_book, rows, message):
    with pytest.raises(BadInput, match=message):
        texts(raw_book(rows))


def test_entities_and_endless_rows_are_refused(raw_book, monkeypatch):
    with pytest.raises(BadInput, match="is damaged"):
        texts(raw_book('<row><c t="str"><v>&a;</v></c></row>', prolog='<!DOCTYPE x [<!ENTITY a "b">]>'))
    monkeypatch.setattr(workbook, "MAX_XML_BYTES", 50_000)
    with pytest.raises(BadInput, match="unpacks to too much"):
        texts(raw_book(f"<row>{'<c/>' * 20_000}</row>"))


def test_memory_does_not_grow_with_the_rows(raw_book):
    def peak_of(path, size):
        tracemalloc.start()
        assert read_table(path, ["text"]).size == size
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    peaks = []
    for size in (1_500, 6_000):
        rows = "".join(f'<row ht="9"><c t="s"><v>{number + 1}</v></c></row>' for number in range(size))
        path = raw_book(rows, "".join(f"<si><t>{number:0300}</t></si>" for number in range(size)))
        # Other threads and one-off caches are traced too, and only ever add to a peak.
        peaks.append(min(peak_of(path, size) for _ in range(3)))
    assert peaks[1] < peaks[0] + 500_000


def test_text_stays_text_and_values_get_their_types(tmp_path):
    as_text = ["=1+1", "#N/A", "007", "", 10**15 + 1, Decimal("0.1234567890123456"), date(1850, 1, 2)]
    typed = [7, Decimal("0.070"), date(2024, 3, 5), False]
    write_records(tmp_path / "out.xlsx", list("abcdefghijk"), [as_text + typed])
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type, cell.number_format) for cell in sheet[2]] == [
        *((str(value) or None, "s" if value else "n", "@") for value in as_text),
        (7, "n", "0"),
        (0.07, "n", "0.000"),
        (datetime(2024, 3, 5), "d", "yyyy-mm-dd"),
        (False, "b", "General"),
    ]
    assert (sheet["A1"].font.b, sheet.freeze_panes, sheet.column_dimensions["F"].width) == (True, "A2", 21)


def test_what_a_sheet_cannot_hold_is_refused(tmp_path, monkeypatch):
    out = tmp_path / "out.xlsx"
    write_records(out, ["a"], [["\a" * 32_767]])
    with pytest.raises(BadInput, match="row 2, column 1 is over the 32,767 characters"):
        write_records(out, ["a"], [["x"], ["😀" * 16_384]])
    monkeypatch.setattr(workbook_writer, "MAX_SHEET_ROWS", 3)
    check_output(out, rows=[["x"]] * 2)
    with pytest.raises(BadInput, match="holds 2 rows at most"):
        check_output(out, rows=[["x"]] * 3)
    assert (list(read_written(out)), list(tmp_path.iterdir())) == ([["a"], ["\a" * 32_767]], [out])


@pytest.mark.parametrize(
    "edit",
    [
        lambda made: made.create_sheet("Mine", 0),
        lambda made: made.active.cell(2, 1, 1.504),
        lambda made: made.active.cell(2, 3, "note"),
        lambda made: made.active.cell(2, 2, "=A2"),
        lambda made: setattr(made.active["A2"], "comment", Comment("check", "me")),
    ],
)
def test_an_edited_workbook_is_kept(tmp_path, edit):
    out, rows = tmp_path / "out.xlsx", [[Decimal("1.50"), None]]
    write_records(out, ["a", "b"], rows)
    made = openpyxl.load_workbook(out)
    edit(made)
    made.save(out)
    edited = out.read_bytes()
    assert write_records(out, ["a", "b"], rows).read_bytes() == edited


def test_the_library_is_imported_only_for_a_workbook():
    code = "import sys, vagusmaker.kinds.rows, vagusmaker.tables.writer; sys.exit('openpyxl' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
