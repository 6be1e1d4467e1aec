import json

import pytest

from delineo.cli import main
from delineo.core.errors import InputError
from delineo.review.pairing import pair_measurements

RESULTS = """image,frame,status,length_mm,area_mm2,area_px2,decision,automatic_length_mm
a.png,0,ok,11,200,12000,automatic,11
site/b.png,0,ok,22,,,corrected,25
'=c.png,0,review,33,,,accepted,33
d.png,0,rejected,,,,rejected,90
e.png,0,failed,,,,automatic,
cine.dcm,0,ok,50,,,automatic,50
cine.dcm,1,ok,60,,,automatic,60
x/twin.png,0,ok,70,,,automatic,70
y/twin.png,0,ok,80,,,automatic,80
"""
MANUAL = "filename,length_mm\na.png,10\nb,20\n=c.png,30\nd.png,40\ne.png,45\nz.png,5\n"


@pytest.fixture
def pair_table(tmp_path):
    (tmp_path / "results.csv").write_text(RESULTS)

    def write_and_pair(text, column="length_mm", *arguments, **options):
        (tmp_path / "manual.csv").write_text(text, encoding="utf-8")
        pairing = pair_measurements(tmp_path, tmp_path / "manual.csv", column, *arguments, **options)
        return [(pair.manual, pair.measured) for pair in pairing.pairs]

    return write_and_pair


def test_command_reports_statistics_and_every_exclusion(pair_table, tmp_path, capsys):
    pair_table(MANUAL)
    assert main(["agreement", str(tmp_path), str(tmp_path / "manual.csv"), "--column", "length_mm"]) == 0
    assert "3 pairs, 1 of them corrected" in capsys.readouterr().out
    record = json.loads((tmp_path / "agreement/length_mm.json").read_text())
    values = [record[name]["value"] for name in ("bias", "lower_limit", "upper_limit", "mean_absolute_error", "icc")]
    # The mean squares of subjects, methods and error are 220.5, 6 and 0.5.
    assert values == pytest.approx([2, 0.04, 3.96, 2, 220 / (221 + 11 / 3)])
    assert record["excluded"] == {"rejected": 1, "failed": 1, "not in the results": 1, "not in the table": 4}
    assert (tmp_path / "agreement/length_mm.png").read_bytes().startswith(b"\x89PNG")


def test_automatic_values_include_corrected_and_rejected_rows(pair_table):
    assert pair_table(MANUAL, automatic=True) == [(10, 11), (20, 25), (30, 33), (40, 90)]


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("\ufeffNotes;Image;Length (cm)\nfine;C:\\scans\\A.PNG;1,05\n;b;n/a\n", ["length_mm"], (10.5, 11)),
        ("file,length (mm)\na.png,1.05 cm\n", ["Length (mm)"], (10.5, 11)),
        ("file,Area (cm²)\na.png,2.5\n", ["area_mm2"], (250, 200)),
        ("file,reader 1,reader 2\na.png,9,12\n", ["length_mm", "reader 2"], (12, 11)),
        ("file,frame,length\ncine,1,61\n", ["length_mm"], (61, 60)),
        ("file,length\ny/twin.png,81\n", ["length_mm"], (81, 80)),
    ],
)
def test_table_variants(pair_table, text, arguments, expected):
    assert pair_table(text, *arguments) == [pytest.approx(expected)]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (MANUAL, ["lenght_mm"], "Did you mean 'length_mm'"),
        ("file,length_px\na.png,9\n", ["length_mm"], "--table-column"),
        ("file,length_px\na.png,9\n", ["length_mm", "length_px"], "cannot be converted"),
        ("file,length\na.png,9\na,10\n", [], "line 3: this row and line 2"),
        ("file,length\na.png,long\n", [], "line 2: expected a number"),
        ("file,length\na.png,9,5\n", [], "more cells"),
        ("file,length\ncine.dcm,9\n", [], "several frames"),
        ("file,length\ntwin.png,9\n", [], "matches both"),
        ('file,area_px2\na.png,"12,345"\n', ["area_px2"], "thousands separator"),
        ("a.png,9\n", [], "row of headings"),
    ],
)
def test_ambiguous_tables_raise(pair_table, text, arguments, message):
    with pytest.raises(InputError, match=message):
        pair_table(text, *arguments)
