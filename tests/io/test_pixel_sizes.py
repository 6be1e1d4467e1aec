import openpyxl
import pytest

from delineo.core.errors import InputError
from delineo.core.frame import PixelSize
from delineo.io.tables.pixel_sizes import parse_pixel_size, read_pixel_sizes


@pytest.fixture
def read_table(tmp_path):
    def read_text(text, image_names=()):
        (tmp_path / "sizes.csv").write_bytes(text.encode(errors="surrogateescape"))
        return read_pixel_sizes(tmp_path / "sizes.csv", image_names)

    return read_text


def test_parse_option():
    assert parse_pixel_size("0.1") == PixelSize(0.1, 0.1)
    assert parse_pixel_size("0.1, 2e-1") == PixelSize(0.1, 0.2)


@pytest.mark.parametrize("text", ["0,1", "1,5", "0", "-0.1", "nan", "inf", "1e999", "", "0.1,", "0.1,0.2,0.3"])
def test_invalid_option_is_rejected(text):
    with pytest.raises(InputError, match="pixel size"):
        parse_pixel_size(text)


@pytest.mark.parametrize(
    "text",
    [
        "filename,pixel size(mm),head circumference (mm)\na b.png,0.125,30\n",
        "a b.png,0.125",
        "filename,visit,pixel_mm\na b.png,2,0.125",
        "filename,EFW (kg),pixel_mm\na b.png,0.35,0.125",
        "file,pain scale,width,height,Height (cm),mm/px,slice spacing\na b.png,3,800,540,165,0.125,0.5",
        "Exported,2024\nFile:,export\n\npatient,name,image file,spacing\n7,Doe,a b.png,0.125",
        "Datei,Größe,Notiz\na b.png,0.125,unscharf",
        "\ufeffsep=;\r\nScans, 2024;\r\n;\r\nDatei;Größe\r\na b.png;0,125\r\n",
        'file,size\n"A\u00a0B.PNG","0,125"\nc.png,n/a\n',
        "file\tPixelSize (µm)\na b\t125\n",
        "file,pixel size\n,cm\na b.png,0.0125\n",
        "file,size\nC:\\scans\\a b.png,125 um\nfile,size\n",
        ",spacing_mm,filename\n0,０．１２５,a b.png\n1,0.125,a b.png\n",
    ],
)
def test_table_variants_give_the_same_size(read_table, text):
    table = read_table(text)
    assert table.get_pixel_size("a b.png") == PixelSize(0.125, 0.125, "table")
    assert table.get_pixel_size("c.png") is table.get_gestational_age("a b.png") is None


@pytest.mark.parametrize(
    ("heading", "age"),
    [
        ("gestational_age_weeks", "20+3"),
        ("GA", "20w 3d"),
        ("Gestational age (days)", "143"),
        ("ga_weeks,ga_days", "20,3"),
        ("GA weeks,days", "20,3"),
        ("GA,visit,+d", "20,12,3"),
        ("weeks,days", "20,3"),
        ("GA (weeks),GA (days)", "20.4,143"),
    ],
)
def test_gestational_age_and_pixel_height(read_table, heading, age):
    table = read_table(f"file,pixel_size_mm,pixel_size_y_mm,{heading}\na.png,0.1,0.2,{age}\n")
    assert table.get_gestational_age("a.png") == pytest.approx(20 + 3 / 7)
    assert table.get_pixel_size("a.png") == PixelSize(0.1, 0.2, "table")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,size\na.png,0.1\n\na.png,0.2", "line 4.*line 2"),
        ("file,spacing\na.png,1,25", "line 2.*more cells"),
        ("file,spacing\na.png,#DIV/0!", "line 2.*#DIV/0!"),
        ("file,pixel size\na.png,125", "line 2.*125"),
        ("file,visit\na.png,2", "line 1.*headings are 'file', 'visit'. Accepted are filename, pixel_size_mm"),
        ("file,EFW,Größe\na.png,0.3,0.12", "line 1.*millimetres per pixel"),
        ("a.png,0.0117,0.0039", "no headings"),
        ("file,a,b\na.png,0.0117,0.0039", "line 1.*millimetres per pixel"),
        ("file,scale_x,scale_z\na.png,0.0117,0.0039", "column 3 may be a pixel size"),
        ("file,pixel size,\na.png,0.0117,0.0039", "column 3 may be a pixel size"),
        ("file,spacing,spacing\na.png,0.0117,0.0039", "same value"),
        ("file,spacing,GA,Tage\na.png,0.12,20,6", "column 4 may be the days"),
        ("file,spacing,GA,days\na.png,0.12,20,9", "line 2.*'20' and '9'"),
        ("file,pixels per mm\na.png,8", "line 1.*millimetres per pixel"),
        ("file,pixel size (in)\na.png,0.004", "line 1.*millimetres per pixel"),
        ("file,head circumference (mm)\na.png,8", "line 1.*millimetres per pixel"),
        ("pixel size,hc\n0.1,8", "line 1.*file names"),
        ("file,size,GA\na.png,0.1,143", "line 2.*days"),
        ("m\udcfcller.png,0.1", "UTF-8"),
        ("", "no row"),
        ("filename,pixel_size_mm", "no row"),
    ],
)
def test_ambiguous_tables_report_line_and_cause(read_table, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(text)


def test_best_matching_row_is_used_and_ties_are_rejected(read_table):
    table = read_table("p/a.png,0.1\nq/a.png,0.2\nb.png,0.3\nb.jpg,0.4\nc.png,0.5", ["p/c.png", "q/c.png", "p/b.jpg"])
    assert [table.get_pixel_size(name).x for name in ("p/a.png", "top/q/a.tif", "p/b.jpg")] == [0.1, 0.2, 0.4]
    assert table.get_pixel_size("r/a.png") is None
    for name in ("a.png", "b.tif", "p/c.png"):
        with pytest.raises(InputError, match="below the input directory"):
            table.get_pixel_size(name)


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"file,{headings}\na.jpg,0.0117,0.0039"
            for headings in ("dx,dy", "x,y", "size_x,size_y", "res_x,res_y", "PixelWidth,PixelHeight", "spacing,dy")
        ),
        "file,axial resolution (µm),lateral resolution (µm)\na.jpg,3.9,11.7",
        "file,row_spacing,col_spacing\na.jpg,0.0039,0.0117",
        "file,Pixel size (µm),\n,x,y\na.jpg,11.7,3.9",
    ],
)
def test_a_second_size_is_the_height(read_table, text):
    size = read_table(text).get_pixel_size("a.jpg")
    assert (size.x, size.y, size.is_scalar) == (pytest.approx(0.0117), pytest.approx(0.0039), False)


def test_one_number_is_marked_as_scalar(read_table):
    assert read_table("a.png,0.1").get_pixel_size("a.png").is_scalar
    assert [parse_pixel_size(text).is_scalar for text in ("0.1", "0.1,0.1")] == [True, False]


def test_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for cells in (["Scans"], [], ["filename", "pixel_size_mm", "GA"], ["a.png", 0.125, "20+3"], [1001, 0.25]):
        sheet.append(cells)
    workbook.save(tmp_path / "sizes.xlsx")
    table = read_pixel_sizes(tmp_path / "sizes.xlsx")
    assert [table.get_pixel_size(name).x for name in ("a.png", "1001.dcm")] == [0.125, 0.25]
    assert table.get_gestational_age("a.png") == pytest.approx(20 + 3 / 7)
    (tmp_path / "sizes.xlsx").write_text("a.png,0.1")
    with pytest.raises(InputError, match="workbook"):
        read_pixel_sizes(tmp_path / "sizes.xlsx")


def test_oversized_table_is_rejected(read_table, monkeypatch):
    monkeypatch.setattr("delineo.io.limits.MAX_TABLE_BYTES", 5)
    with pytest.raises(InputError, match="over the limit"):
        read_table("a.png,0.1")
